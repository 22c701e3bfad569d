//go:build nodes && linux

package cluster

import (
	"fmt"
	"net"
	"os/exec"
	"strings"
	"sync/atomic"

	"tollgate.dev/tollgate/test/sandbox"
)

// The nodes share a bridge, whose address is the control plane's.
const (
	bridge      = "bridge0"
	bridgeIP    = "10.200.0.1"
	clusterCIDR = "10.244.0.0/16"
	clientCIDR  = "10.201.0.0/16"
)

// nodeID counts from 1, and gives a node its name and addresses.
type nodeID int

var nodeIDs = []nodeID{1, 2, 3}

// name is also that of the node's link to the bridge.
func (id nodeID) name() string    { return fmt.Sprintf("node-%d", id) }
func (id nodeID) ip() string      { return fmt.Sprintf("10.200.0.%d", 10+id) }
func (id nodeID) podCIDR() string { return fmt.Sprintf("10.244.%d.0/24", id) }

func (id nodeID) podRoute() string { return "route add " + id.podCIDR() + " via " + id.ip() }

func makeBridge() error {
	return ip(
		"link set lo up",
		// Without an address of its own, a bridge changes it as links are added.
		"link add "+bridge+" address 02:00:00:00:00:01 type bridge",
		"address add "+bridgeIP+"/24 dev "+bridge,
		"link set "+bridge+" up",
		// A connection needs a route before kube-proxy's rules can redirect it.
		"route add "+sandbox.ServiceCIDR+" dev "+bridge,
		"route add local "+clientCIDR+" dev lo",
	)
}

// clients counts the addresses that NewClientIP has given out.
var clients atomic.Uint32

// NewClientIP returns the next address in clientCIDR. From one address, a busy client soon reuses ports that
// conntrack still remembers, and a few of its connections to a Service stall or fail.
func NewClientIP() net.IP {
	n := clients.Add(1)
	return net.IPv4(10, 201, byte(n>>8), byte(n))
}

// plugIn links the bridge to the network namespace of a process.
func (id nodeID) plugIn(pid int) error {
	return ip(
		fmt.Sprintf("link add %s type veth peer name eth0 netns %d", id.name(), pid),
		"link set "+id.name()+" master "+bridge+" up",
		id.podRoute(),
	)
}

// configureNetwork runs inside the node.
func (id nodeID) configureNetwork() error {
	commands := []string{
		"link set lo up",
		"address add " + id.ip() + "/24 dev eth0",
		"link set eth0 up",
		"route add default via " + bridgeIP,
	}
	for _, other := range nodeIDs {
		if other != id {
			commands = append(commands, other.podRoute())
		}
	}
	return ip(commands...)
}

func ip(commands ...string) error {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if err := run(cmd); err != nil {
		return fmt.Errorf("%q: %w", commands, err)
	}
	return nil
}

func kubeProxyArgs(kubeconfig string, id nodeID) []string {
	return []string{
		"--kubeconfig=" + kubeconfig,
		"--hostname-override=" + id.name(),
		"--cluster-cidr=" + clusterCIDR,
		// Zero leaves each of these as the machine has it.
		"--oom-score-adj=0",
		"--conntrack-max-per-core=0",
		"--conntrack-tcp-timeout-established=0",
		"--conntrack-tcp-timeout-close-wait=0",
	}
}
