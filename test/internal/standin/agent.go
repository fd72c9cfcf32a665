package standin

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/planeguard/planeguard/test/internal/process"
)

const agentLabel = "planeguard.dev/member-agent"

// StartAgent runs planeguard with the arguments, and with the rights of the service account.
type StartAgent func(ctx context.Context, namespace, account string, args ...string) (*process.Process, error)

type agentRunner struct {
	start StartAgent
	relay func(port string)
}

// RunMemberAgents stands in for the DaemonSet controller and the scheduler until the context ends, for the member
// agents alone. Their pods then run the real program.
func (m *Machines) RunMemberAgents(ctx context.Context, start StartAgent) {
	m.agents.Store(&agentRunner{start: start, relay: func(port string) { m.relayWebhook(ctx, port) }})
	factory := informers.NewSharedInformerFactory(m.client, 0)
	daemonSets, nodes := factory.Apps().V1().DaemonSets().Lister(), factory.Core().V1().Nodes().Lister()
	factory.Start(ctx.Done())
	selector, _ := labels.Parse(agentLabel) // It is a valid key.
	go func() {
		for ; ctx.Err() == nil; time.Sleep(2 * tick) {
			allSets, _ := daemonSets.List(selector) // A cache cannot fail to list.
			allNodes, _ := nodes.List(labels.Everything())
			for _, daemonSet := range allSets {
				for _, node := range allNodes {
					m.placeAgent(ctx, daemonSet, node)
				}
			}
		}
	}()
}

// placeAgent ignores failed writes: the next round tries again.
func (m *Machines) placeAgent(ctx context.Context, daemonSet *appsv1.DaemonSet, node *corev1.Node) {
	wanted := &corev1.Pod{ObjectMeta: *daemonSet.Spec.Template.ObjectMeta.DeepCopy(), Spec: daemonSet.Spec.Template.Spec}
	wanted.Name, wanted.Spec.NodeName = fmt.Sprint(daemonSet.Name, "-", node.Name, "-", daemonSet.Generation), node.Name
	wanted.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: daemonSet.Name, UID: daemonSet.UID, Controller: new(true)}}
	belongs, _ := nodeaffinity.GetRequiredNodeAffinity(wanted).Match(node)
	pods, exists := m.client.CoreV1().Pods(daemonSet.Namespace), false
	items, _ := m.pods.ByIndex(byNode, node.Name) // The index exists.
	for _, item := range items {
		switch pod := item.(*corev1.Pod); {
		case !metav1.IsControlledBy(pod, daemonSet):
		case belongs && pod.Name == wanted.Name:
			exists = true
		case pod.DeletionTimestamp == nil:
			_ = pods.Delete(ctx, pod.Name, metav1.DeleteOptions{})
		}
	}
	if belongs && !exists {
		_, _ = pods.Create(ctx, wanted, metav1.CreateOptions{})
	}
}

// CrashAgent kills the node's member agent and keeps it from starting, or lets it start again.
func (n *Node) CrashAgent(crashed bool) { n.agentCrashed.Store(crashed) }

// runAgent is the container of a member agent.
func (n *Node) runAgent(ctx context.Context, pod *corev1.Pod, spec corev1.Container) {
	// Each node's loopback is its own, and its files are the machine's.
	state, _ := os.MkdirTemp("", "planeguard-agent-") // Without it the agent fails, and says why.
	defer func() { _ = os.RemoveAll(state) }()
	expand := strings.NewReplacer("$(NODE)", n.Name, "$(NODE_IP)", n.IP, "$(POD_UID)", string(pod.UID),
		"=127.0.0.1:", "="+n.IP+":", "=/host/", "=/", "=/var/lib/planeguard", "="+state)
	agents, port := n.machines.agents.Load(), spec.LivenessProbe.HTTPGet.Port.String()
	n.agentAddress.Store(new(net.JoinHostPort(n.IP, port)))
	go agents.relay(port)
	args := slices.Concat(spec.Command[1:], spec.Args, []string{"--reboot-socket=" + n.RebootSocket(), fmt.Sprint("--reboot-uid=", os.Getuid())})
	for i := range args {
		args[i] = expand.Replace(args[i])
	}
	var running *process.Process
	for ; ; time.Sleep(tick) {
		switch wanted := ctx.Err() == nil && !n.agentCrashed.Load(); {
		case wanted && running == nil:
			running, _ = agents.start(ctx, pod.Namespace, pod.Spec.ServiceAccountName, args...) // It is tried again.
		case !wanted && running != nil:
			running.Kill()
			running = nil
		case ctx.Err() != nil:
			return
		}
	}
}

// RebootSocket is where the node's member agent serves the unit for reboots.
func (n *Node) RebootSocket() string { return "@planeguard-test/" + n.IP }

// AgentListens reports whether the node has a member agent that takes connections.
func (n *Node) AgentListens() bool {
	address := n.agentAddress.Load()
	if address == nil {
		return false
	}
	connection, err := net.Dial("tcp", *address)
	if err == nil {
		_ = connection.Close()
	}
	return err == nil
}
