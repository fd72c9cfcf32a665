package network

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/process"
	"github.com/planeguard/planeguard/test/internal/repo"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

const (
	patience    = 30 * time.Second
	probePeriod = 5 * time.Millisecond
	// slowAdverts is for tests that forbid any move, which a busy machine would cause by stalling for three adverts.
	slowAdverts = 500
)

// The machines are in 198.18.0.0/16 and 2001:db8::/64. Services have the upper parts of those.
var (
	plain4, plain6 = netip.MustParseAddr("198.18.0.100"), netip.MustParseAddr("2001:db8::101")
	serviceRanges  = []string{"198.18.128.0/17", "2001:db8::1:0/112"}
)

// serviceAddresses returns the first of the range for IPv4, or for IPv6.
func serviceAddresses(is4 bool, count int) []netip.Addr {
	r := protocol.ParseSet(serviceRanges).Ranges()[map[bool]int{false: 1}[is4]]
	return slices.Collect(protocol.AddressesIn(count+1, r))[1:]
}

// lan is a switch with machines. The test's own namespace is a client on it.
type lan struct {
	t      testing.TB
	nodes  []*machine
	poolID uint64
	// generation counts the calls of serve.
	generation uint64
}

type machine struct {
	t         testing.TB
	name, dir string
	number    int
	// program is the planeguard binary that it runs.
	program string
	// runDir is the next agent's, as a new pod has a new one.
	runDir string
	init   *process.Process
	agent  *process.Process
}

func ipBatch(t testing.TB, script string, enter ...string) {
	t.Helper()
	words := append(enter, "ip", "-batch", "-")
	command := exec.Command(words[0], words[1:]...)
	command.Stdin = strings.NewReader(script)
	out, err := command.CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, out)
}

func newLAN(t testing.TB) *lan {
	ipBatch(t, "link set lo up\nlink add name switch address 02:00:00:00:00:01 up type bridge\n"+
		"address add 198.18.0.1/16 dev switch\naddress add 2001:db8::1/64 dev switch nodad\n")
	t.Cleanup(func() { ipBatch(t, "link delete switch\n") })
	l := &lan{t: t}
	for number := 1; number <= 3; number++ {
		l.nodes = append(l.nodes, l.addMachine(number))
	}
	return l
}

func (l *lan) addMachine(number int) *machine {
	m := &machine{t: l.t, name: fmt.Sprint("m", number), number: number, dir: l.t.TempDir(), runDir: "run", program: repo.Path("bin", "planeguard")}
	command := exec.Command("sleep", "infinity")
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	var err error
	m.init, err = process.Start(filepath.Join(m.dir, "init.log"), command)
	require.NoError(l.t, err)
	ipBatch(l.t, fmt.Sprintf("link add name %s master switch up type veth peer name eth0 address %s netns %d\n", m.name, m.mac(), m.init.PID()))
	l.t.Cleanup(func() {
		if m.agent != nil && l.t.Failed() {
			l.t.Logf("The agent on %s:\n%s", m.name, m.agent.Log(25))
		}
		m.killAgent()
		ipBatch(l.t, "link delete "+m.name+"\n")
		m.init.Kill()
	})
	// In place of kube-proxy, local routes make the node accept what comes for a Service. It does not answer ARP for them.
	require.NoError(l.t, m.inNetwork(func() error {
		return errors.Join(os.WriteFile("/proc/sys/net/ipv4/conf/all/arp_ignore", []byte("1"), 0o600),
			os.WriteFile("/proc/sys/net/ipv6/conf/eth0/accept_dad", []byte("0"), 0o600))
	}))
	m.ip("link set lo up", "link set eth0 up", "address add "+m.address()+"/16 dev eth0",
		fmt.Sprintf("address add 2001:db8::1%d/64 dev eth0", number),
		"route add local "+serviceRanges[0]+" dev lo", "route add local "+serviceRanges[1]+" dev lo")
	var echo net.PacketConn
	require.NoError(l.t, m.inNetwork(func() (err error) {
		echo, err = net.ListenPacket("udp", fmt.Sprint(":", traffic.Port))
		return err
	}))
	l.t.Cleanup(func() { require.NoError(l.t, echo.Close()) })
	go traffic.Echo(echo, func(net.Addr) string { return m.name })
	return m
}

func (m *machine) mac() string     { return fmt.Sprintf("02:00:00:00:01:%02d", m.number) }
func (m *machine) address() string { return fmt.Sprint("198.18.0.1", m.number) }

func (m *machine) enter() []string {
	return []string{"nsenter", "--target", strconv.Itoa(m.init.PID()), "--net"}
}

func (m *machine) ip(commands ...string) {
	m.t.Helper()
	ipBatch(m.t, strings.Join(commands, "\n")+"\n", m.enter()...)
}

// inNetwork calls open inside the machine's network. The sockets that it makes stay there.
func (m *machine) inNetwork(open func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // For good, so that the thread ends with this goroutine.
		namespace, err := netns.GetFromPid(m.init.PID())
		if err == nil {
			err = errors.Join(netns.Set(namespace), namespace.Close())
		}
		if err == nil {
			err = open()
		}
		result <- err
	}()
	return <-result
}

// plug connects or cuts the machine's cable. It still sees a carrier, and to the others that is a power cut.
func (m *machine) plug(in bool) {
	ipBatch(m.t, "link set "+m.name+map[bool]string{true: " master switch\n", false: " nomaster\n"}[in])
}

// cut is plug(false), and returns the moment just before it.
func (m *machine) cut() time.Time {
	port, err := netlink.LinkByName(m.name)
	require.NoError(m.t, err)
	at := time.Now()
	require.NoError(m.t, netlink.LinkSetNoMaster(port))
	return at
}

func (m *machine) write(name, text string) {
	path := filepath.Join(m.dir, name)
	require.NoError(m.t, errors.Join(os.WriteFile(path+".new", []byte(text), 0o600), os.Rename(path+".new", path)))
}

func (m *machine) agentCommand(flags ...string) *exec.Cmd {
	words := slices.Concat(m.enter(), []string{m.program, "vip-agent", "--run-dir", filepath.Join(m.dir, m.runDir)}, flags)
	command := exec.Command(words[0], words[1:]...)
	command.Env = append(os.Environ(), "GOMAXPROCS=1") // As in its pod.
	return command
}

// startAgent runs it as a static pod does, with no --node-ip.
func (m *machine) startAgent() { m.startAgentWith("--name=test") }

func (m *machine) startAgentWith(flags ...string) {
	var err error
	m.agent, err = process.Start(filepath.Join(m.dir, m.runDir+".log"),
		m.agentCommand(append(flags, "--config", filepath.Join(m.dir, protocol.ConfigKey), "--node-name", m.name)...))
	require.NoError(m.t, err)
}

// killAgent takes keepalived with it, which the kernel then asks to end.
func (m *machine) killAgent() {
	if m.agent != nil {
		m.agent.Kill()
	}
}

// hasStarted runs the pod's startup probe.
func (m *machine) hasStarted() bool { return m.agentCommand("--check-started").Run() == nil }

// ask does what the agent of a pool with spec.staticPod does.
func (m *machine) ask(inMaintenance bool) (report protocol.Report, _ error) {
	var conn net.Conn
	if err := m.inNetwork(func() (err error) {
		conn, err = net.Dial("unix", "@planeguard-vip/test")
		return err
	}); err != nil {
		return report, err
	}
	_, err := fmt.Fprintf(conn, `{"inMaintenance": %t}`, inMaintenance)
	err = errors.Join(err, json.NewDecoder(conn).Decode(&report), conn.Close())
	return report, err
}

// awaitReport waits for a report whose JSON has the text, or lacks it if that begins with "!".
func (m *machine) awaitReport(text string) {
	m.t.Helper()
	text, lacks := strings.CutPrefix(text, "!")
	m.await(func() error {
		report, err := m.ask(false)
		return errors.Join(err, cluster.Expect(strings.Contains(kube.JSON(report), text) != lacks, "%s reports %s", m.name, kube.JSON(report)))
	})
}

func (m *machine) await(check func() error) {
	m.t.Helper()
	require.NoError(m.t, cluster.Poll(m.t.Context(), patience, check))
}

// pool returns a config in which every plain address prefers the first node, and then the second.
func (l *lan) pool(intervalMilliseconds int32, addresses ...netip.Addr) (config protocol.Config) {
	config.AdvertIntervalMilliseconds = intervalMilliseconds
	for _, m := range l.nodes {
		subnets := []string{"198.18.0.1%d/16", "2001:db8::1%d/64"}
		config.Nodes = append(config.Nodes, protocol.Node{Name: m.name, Role: v1alpha1.RoleActive, Subnets: kube.Map(subnets, func(format string) netip.Prefix {
			return netip.MustParsePrefix(fmt.Sprintf(format, m.number))
		})})
	}
	for i, ip := range addresses {
		config.Addresses = append(config.Addresses, protocol.Address{IP: ip, RouterID: v1alpha1.RouterID(i + 1), Preferred: "m1", Standby: "m2"})
	}
	return config
}

// configure starts each agent that has not run yet.
func (l *lan) configure(config protocol.Config) {
	for _, m := range l.nodes {
		if m.write(protocol.ConfigKey, config.Encode()); m.agent == nil {
			m.startAgent()
		}
	}
}

// serve gives the agents addresses of Services, all of which prefer the nodes in order.
func (l *lan) serve(addresses ...netip.Addr) {
	l.generation++
	services := protocol.Services{PoolID: l.poolID, Generation: l.generation, Ranges: serviceRanges}
	for _, m := range l.nodes {
		services.Nodes = append(services.Nodes, protocol.ServiceNode{Name: m.name})
	}
	for _, ip := range addresses {
		services.Addresses = append(services.Addresses, protocol.ServiceAddress{IP: ip, Local: true, Nodes: []int{0, 1, 2}})
	}
	for _, m := range l.nodes {
		m.write(protocol.ServicesKey, kube.JSON(services))
	}
}

func (l *lan) awaitStarted() {
	l.t.Helper()
	for _, m := range l.nodes {
		m.await(func() error { return cluster.Expect(m.hasStarted(), "the agent on %s has not started", m.name) })
	}
}

type clients []*traffic.Client

func (l *lan) probe(addresses ...netip.Addr) clients {
	return kube.Map(addresses, func(ip netip.Addr) *traffic.Client { return traffic.Probe(l.t, ip.String(), probePeriod) })
}

func (all clients) await(node string) {
	for _, client := range all {
		client.Await(patience, traffic.Is(node))
	}
}

func (all clients) reset() {
	for _, client := range all {
		client.Reset()
	}
}

// outage returns the longest since reset.
func (all clients) outage() time.Duration { return slices.Max(kube.Map(all, (*traffic.Client).Outage)) }
