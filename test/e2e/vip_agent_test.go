//go:build full

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/process"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

func TestVIPCrashes(t *testing.T) {
	f := setUpPoolTest(t)
	neverDegraded(t)
	var addresses []string
	for host := 101; host <= 106; host++ {
		addresses = append(addresses, front4(host))
	}
	f.Set(addresses, anyTaint)
	status := f.AwaitSettled(3)
	client, holder := f.probe(addresses[0])
	dropped := status.Addresses[1+slices.IndexFunc(status.Addresses[1:], func(a v1alpha1.AddressStatus) bool { return a.Holder == holder.Name })].Address
	awaitResponders := func(address string, wanted int) {
		t.Helper()
		f.must(cluster.Poll(t.Context(), failoverPatience, func() error {
			responders, err := traffic.Responders(address)
			return errors.Join(err, cluster.Expect(responders == wanted, "%d hosts answer ARP for %s", responders, address))
		}))
	}

	t.Log("keepalived dies, and leaves a pid file that names a live process: the agent")
	agent := f.agent(holder)
	require.Equal(t, "0000000000003000", agent.capabilities, "more than NET_ADMIN and NET_RAW")
	for _, file := range []string{"keepalived.pid", "vrrp.pid"} {
		f.must(os.WriteFile(fmt.Sprintf("/proc/%d/root/run/planeguard/%s", agent.pid, file), []byte("1\n"), 0o600))
	}
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		t.Log("keepalived gets the signal:", signal)
		client.Reset()
		f.must(syscall.Kill(-f.agent(holder).keepalived, signal))
		cluster.Eventually(t, func() error { return cluster.Expect(len(client.Servers()) > 1, "no other node has taken over") })
		f.awaitServed(client, addresses[0])
		require.Equal(t, agent.pid, f.agent(holder).pid, "the agent has restarted")
	}

	t.Log("Both die and stay dead, and an address leaves the spec meanwhile")
	thaw := freeze(t, []*kubeadm.Node{holder}, "kubelet")
	f.must(kubeadm.KillTree(agent.pid))
	standIn := client.Await(failoverPatience, traffic.IsNot(holder.Name))
	f.SetAddresses(slices.DeleteFunc(slices.Clone(addresses), func(address string) bool { return address == dropped })...)
	awaitResponders(addresses[0], 1)
	awaitResponders(dropped, 0)
	f.AwaitHolder(addresses[0], standIn)
	thaw()
	f.AwaitSettled(3)
	f.awaitServed(client, addresses[0])
	awaitResponders(dropped, 0)
}

type agentProcess struct {
	// keepalived is the ID of its parent process and of its group.
	pid, keepalived int
	capabilities    string
}

func (f poolTest) agent(node *kubeadm.Node) (agent agentProcess) {
	f.t.Helper()
	pids, err := node.Processes("planeguard", f.agentFlag())
	f.must(err)
	agent.pid = pids[0]
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", agent.pid))
	f.must(err)
	agent.capabilities = regexp.MustCompile(`CapBnd:\s+(\w+)`).FindStringSubmatch(string(status))[1]
	children := kubeadm.Descendants(agent.pid)
	require.NotEmpty(f.t, children)
	agent.keepalived = children[0]
	return agent
}

func TestVIPEdits(t *testing.T) {
	f := setUpPoolTest(t)
	neverDegraded(t)
	var addresses []string
	for host := 21; host <= 220; host++ {
		addresses = append(addresses, front4(host))
	}
	// Reloads that come just as keepalived starts must not leave two nodes serving one address.
	f.Set(addresses[:1], anyTaint, slowAdverts)
	for count := 2; count <= 200; count += 9 {
		f.SetAddresses(addresses[:count]...)
		time.Sleep(200 * time.Millisecond)
	}
	require.Equal(t, []int{67, 67, 66}, cluster.Shares(f.AwaitSettled(3)))
	var clients []*traffic.Client
	for _, address := range []string{addresses[1], addresses[2], addresses[3], addresses[199]} {
		client, _ := f.probe(address)
		clients = append(clients, client)
	}
	agents, losses := f.Agents(), watchLosses(t)

	f.SetAddresses(append(addresses, front4(230))...)
	f.probe(front4(230))
	kept := addresses[1:]
	f.SetAddresses(kept...)
	for i := range 50 {
		f.SetAddresses(append(slices.Clone(kept), front4(231+i%7), front6(231+i%3))...)
		time.Sleep(50 * time.Millisecond)
	}
	f.SetAddresses(kept...)
	f.AwaitSettled(3)

	requireUndisturbed(t, clients...)
	require.Contains(t, losses(), addresses[0])
	for _, address := range losses() {
		require.NotContains(t, kept, address, "a node has let go of it")
	}
	for node, pod := range f.Agents() {
		require.Equal(t, agents[node].UID, pod.UID)
		require.Zero(t, pod.Status.ContainerStatuses[0].RestartCount)
	}
}

// watchLosses returns a function that lists the addresses that any node's kernel has removed from now on.
func watchLosses(t *testing.T) func() []string {
	var mu sync.Mutex
	var lost []string
	for _, node := range lab.Nodes {
		updates := make(chan netlink.AddrUpdate, 1000)
		require.NoError(t, node.InNetwork(func() error {
			return netlink.AddrSubscribeWithOptions(updates, t.Context().Done(), netlink.AddrSubscribeOptions{ReceiveBufferSize: 8 << 20, ReceiveBufferForceSize: true})
		}))
		go func() {
			for update := range updates {
				mu.Lock()
				if !update.NewAddr {
					lost = append(lost, update.LinkAddress.IP.String())
				}
				mu.Unlock()
			}
		}()
	}
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(lost)
	}
}

func TestVIPTwoPools(t *testing.T) {
	f := setUpPoolTest(t)
	neverDegraded(t)
	// Both addresses end in the byte 101, and the operator is replaced as they arrive.
	other := f.Cluster.Pool(t, f.Namespace, "other")
	f.must(f.Apply(t.Context(), f.Manifest([]string{front4(101)}, anyTaint)+"---\n"+other.Manifest([]string{front6(65)}, anyTaint)))
	first := f.Status().Addresses[0].VirtualRouterID
	f.guard.Run("delete", "pods", "-n", f.Namespace, "-l", "app.kubernetes.io/component=operator", "--wait=false")
	require.Equal(t, first, f.AwaitSettled(3).Addresses[0].VirtualRouterID)
	require.NotEqual(t, first, other.AwaitSettled(3).Addresses[0].VirtualRouterID)

	// A rollout of one pool's agents.
	client, _ := f.probe(front4(101))
	f.guard.Run("rollout", "status", "-n", f.Namespace, "daemonset/"+f.Name+"-vip", "--timeout="+cluster.Patience.String())
	before, untouched, old := f.Agents(), other.Agents(), f.agentPIDs()
	f.Set([]string{front4(101)}, "tolerations: [{operator: Exists}, {key: more, operator: Exists}]")
	f.requireWaitForSlowAgent(old)
	f.guard.AwaitCondition("VirtualIPProgressing", yes, f.Name)
	f.guard.AwaitCondition("VirtualIPProgressing", no)
	f.awaitServed(client, front4(101))
	for node, pod := range f.Agents() {
		require.NotEqual(t, before[node].UID, pod.UID)
		require.Equal(t, untouched[node].UID, other.Agents()[node].UID)
	}
	t.Log("longest outage during the rollout:", client.Outage())
}

func (f poolTest) agentPIDs() sets.Set[int] {
	all := sets.New[int]()
	for _, node := range lab.Nodes {
		// A node has two for a moment in a rollout. One that descends from another is a child between its fork and exec.
		pids, _ := node.Processes("planeguard", f.agentFlag())
		all.Insert(pids...)
		for _, pid := range pids {
			all.Delete(kubeadm.Descendants(pid)...)
		}
	}
	return all
}

// requireWaitForSlowAgent stalls a rollout's first new agent. The old ones may be all that can serve an address.
func (f poolTest) requireWaitForSlowAgent(old sets.Set[int]) {
	f.t.Helper()
	var slow int
	cluster.Eventually(f.t, func() error {
		var found bool
		slow, found = f.agentPIDs().Difference(old).PopAny()
		return cluster.Expect(found, "no new agent has started")
	})
	f.must(syscall.Kill(slow, syscall.SIGSTOP))
	defer func() { f.must(syscall.Kill(slow, syscall.SIGCONT)) }()
	cluster.Consistently(f.t, 15*time.Second, func() error {
		return cluster.Expect(f.agentPIDs().Equal(old.Clone().Insert(slow)), "the rollout has gone on")
	})
}

func TestVIPUnicastJoin(t *testing.T) {
	f := setUpPoolTest(t)
	neverDegraded(t)
	dropMulticastVRRP(f)
	first, second, newcomer := lab.Nodes[0], lab.Nodes[1], lab.Nodes[2]
	addMember := func(node *kubeadm.Node) { f.guard.Run("label", "--overwrite", "node", node.Name, "e2e-vip=yes") }
	defer f.guard.Run("label", "nodes", "--all", "e2e-vip-")
	addMember(first)
	f.Set([]string{front4(101)}, anyTaint, slowAdverts, "transport: Unicast", `nodeSelector: {e2e-vip: "yes"}`)
	f.AwaitSettled(1)
	client, _ := f.probe(front4(101))
	addMember(second)
	f.AwaitSettled(2)

	reconnect := filter(f, first, "output", "ip daddr 198.19.0.1 drop")
	// The connection that it has must be gone too.
	cluster.Eventually(t, func() error {
		return cluster.Expect(!strings.Contains(f.run(first, "ss -Htn state established dst 198.19.0.1"), "198.19.0.1"), "still connected")
	})
	addMember(newcomer)
	f.AwaitCondition("Ready", no, "Converging", newcomer.Name)
	cluster.Consistently(t, 3*time.Second, func() error {
		_, err := lab.NodeServing(front4(101))
		return err
	})
	reconnect()
	f.AwaitSettled(3)
	requireUndisturbed(t, client)
}

func TestVIPBadNeighbours(t *testing.T) {
	f := setUpPoolTest(t)
	address := front4(107)
	f.Set([]string{address}, anyTaint, slowAdverts)
	require.EqualValues(t, 107, f.AwaitSettled(3).Addresses[0].VirtualRouterID)
	client, holder := f.probe(address)

	t.Log("Addresses that are someone else's")
	for bad, words := range map[string][]string{
		lab.Nodes[1].IP:        {"NodeAddress", "m2"},
		lab.Nodes[2].FrontIP(): {"NodeAddress", "m3"},
		kubeadm.Endpoint:       {"AddressInUse", "planeguard-vip"},
	} {
		f.SetAddresses(bad)
		f.AwaitCondition("Configured", no, append(words, bad)...)
	}
	f.Set([]string{address}, anyTaint, slowAdverts, fmt.Sprintf("virtualRouterIDs: {pinned: [{address: %s, id: 100}]}", address))
	f.AwaitCondition("Configured", no, "RouterIDInUse", "planeguard-vip")

	t.Log("An address in a subnet that one node lacks")
	const elsewhere = "192.0.2.50"
	lacking := lab.Others(holder)[0]
	for i, node := range lab.Others(lacking) {
		f.run(node, fmt.Sprintf("ip address add 192.0.2.%d/24 dev eth0", i+1))
		defer f.run(node, fmt.Sprintf("ip address delete 192.0.2.%d/24 dev eth0", i+1))
	}
	f.Set([]string{address, elsewhere}, anyTaint, slowAdverts)
	f.AwaitCondition("Ready", no, "AgentProblem", lacking.Name, elsewhere)
	cluster.Eventually(t, func() error {
		node, err := lab.NodeServing(elsewhere)
		return errors.Join(err, cluster.Expect(err != nil || strings.Contains(f.run(node, "ip -o address show eth0"), elsewhere+"/32"), "it is not on eth0"))
	})
	f.Set([]string{address}, anyTaint, slowAdverts)
	f.AwaitSettled(3)

	t.Log("A config that is broken behind the operator's back")
	manage := func(state string) {
		f.guard.Run("patch", "planeguard", "cluster", "--type=merge", "-p", `{"spec": {"managementState": "`+state+`"}}`)
	}
	manage("Unmanaged")
	f.guard.AwaitCondition("VirtualIPAvailable", yes, "Unmanaged")
	f.guard.Run("patch", "configmap", "-n", f.Namespace, f.Name+"-vip", "-p", `{"data": {"config.json": "{version: 1, interface: \"eth1\\n}\\nvrrp_script x {\", addresses: []}"}}`)
	blamesInterface := regexp.MustCompile(`"problem":"[^"]*interface`)
	cluster.Eventually(t, func() error {
		reports := f.guard.Run("get", "configmap", "-n", f.Namespace, f.Name+"-vip-reports", "-o", "jsonpath={.data.*}")
		return cluster.Expect(len(blamesInterface.FindAllString(reports, -1)) == 3, "%s", reports)
	})
	manage("Managed")
	f.AwaitSettled(3)

	t.Log("A copy of the address on another interface, as kube-proxy makes in IPVS mode")
	f.run(holder, "ip address add "+address+"/32 dev eth0")
	time.Sleep(time.Second)
	copied := f.run(holder, "ip -o address show eth0 to "+address)
	f.run(holder, "ip address delete "+address+"/32 dev eth0")
	require.Contains(t, copied, "valid_lft forever", "the agent has put a lifetime on it")

	t.Log("A foreign router that has the ID of a new address")
	startForeignRouter(t, 108, front4(240))
	f.Set([]string{address, front4(108)}, anyTaint, slowAdverts, fmt.Sprintf("virtualRouterIDs: {pinned: [{address: %s, id: 108}]}", front4(108)))
	f.AwaitCondition("Conflict", yes, "ForeignRouter", front4(1), "108")
	_, err := lab.NodeServing(front4(108))
	require.Error(t, err, "an agent has started on the foreign router's ID")
	f.guard.AwaitCondition("Degraded", yes, f.Name, front4(1))
	f.Set([]string{address, front4(108)}, anyTaint, slowAdverts) // With no pin, the operator chooses another ID.
	require.NotEqualValues(t, 108, f.AwaitSettled(3).Addresses[1].VirtualRouterID)
	f.probe(front4(108))
	requireUndisturbed(t, client)
}

// startForeignRouter runs keepalived in the client's namespace.
func startForeignRouter(t *testing.T, id int, address string) {
	dir := t.TempDir()
	config := filepath.Join(dir, "keepalived.conf")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "vrrp_instance foreign {\ninterface %s\nvirtual_router_id %d\nvirtual_ipaddress {\n%s\n}\n}\n", kubeadm.FrontSwitch, id, address), 0o600))
	router, err := process.Start(filepath.Join(dir, "log"), exec.Command("keepalived", "--vrrp", "--dont-fork", "--log-console", "--no-syslog",
		"--use-file", config, "--pid", filepath.Join(dir, "pid"), "--vrrp_pid", filepath.Join(dir, "vrrp-pid")))
	require.NoError(t, err)
	t.Cleanup(router.Terminate)
	cluster.Eventually(t, func() error { return cluster.Expect(strings.Contains(router.Log(10), "MASTER"), "%s", router.Log(10)) })
}
