package taint

import "strings"

// Class says why a taint is on a node, and so how it leaves.
type Class string

// The classes.
const (
	// Dedicated means that the taint reserves the node, and stays.
	Dedicated Class = "Dedicated"
	// Startup means that the taint is on a new node until that is usable.
	Startup Class = "Startup"
	// Pressure means that the taint stands for a node condition or a cordon, and lasts as long.
	Pressure Class = "Pressure"
	// Termination means that the node is about to go.
	Termination Class = "Termination"
)

// Known is what Tollgate knows of a well-known taint key.
type Known struct {
	// SetBy names who puts the taint on a node.
	SetBy string `json:"setBy"`
	// Meaning is a clause about the node, such as "the node is short of memory".
	Meaning string `json:"meaning"`
	// Class says why the taint is there.
	Class Class `json:"class"`
}

// Passes reports whether the taint ends without a change to any pod: it is lifted, or its node goes.
// It is false of the zero Known, which stands for a user's own key.
func (k Known) Passes() bool { return k.Class != Dedicated && k.Class != "" }

// MayTolerate reports whether a toleration is sound advice. It is true of the zero Known.
func (k Known) MayTolerate() bool { return !k.Passes() }

// Lookup returns what is known of a key, by itself or by its family.
func Lookup(key string) (Known, bool) {
	for _, entry := range knownKeys {
		if entry.key == key {
			return entry.Known, true
		}
	}
	for _, family := range knownPrefixes {
		if strings.HasPrefix(key, family.key) {
			return family.Known, true
		}
	}
	if driver, ok := strings.CutSuffix(key, "/agent-not-ready"); ok && strings.Contains(driver, "csi") {
		return Known{"the node's configuration", "CSI driver " + driver + " is not ready yet", Startup}, true
	}
	return Known{}, false
}

// KnownKeys lists the keys that Lookup knows by name.
func KnownKeys() []string {
	keys := make([]string, len(knownKeys))
	for i, entry := range knownKeys {
		keys[i] = entry.key
	}
	return keys
}
