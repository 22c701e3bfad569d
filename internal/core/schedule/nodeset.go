package schedule

// NodeSet is some nodes. In JSON it is the list of their names.
type NodeSet []string

// Len counts the nodes.
func (s NodeSet) Len() int { return len(s) }

// Names returns them in order.
func (s NodeSet) Names() []string { return s }
