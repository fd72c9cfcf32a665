package integration

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/process"
	"github.com/planeguard/planeguard/test/internal/standin"
)

// trio is three members under one guard, with a preset or without. They take seconds to start, so a test takes them
// through several steps, and each step finds them healthy.
type trio struct {
	*installation
	m1, m2, m3 string
	nodes      map[string]*standin.Node
	hasPreset  bool
	failed     map[string]bool
	cli        cluster.Maintenance
	status     viewer
	// workloads is the namespace of the ordinary pods.
	workloads string
	etcdDir   string
}

func newTrio(in *installation, nodes ...*standin.Node) *trio {
	s := &trio{
		installation: in, m1: nodes[0].Name, m2: nodes[1].Name, m3: nodes[2].Name,
		nodes: map[string]*standin.Node{}, failed: map[string]bool{}, cli: in.maintainer(), status: in.viewer(), workloads: newNamespace(in.t),
	}
	for _, node := range nodes {
		s.nodes[node.Name] = node
	}
	return s
}

// newPresetTrio has no etcd, no guard and no operator yet.
func newPresetTrio(t *testing.T) *trio {
	in := newEmptyInstallation(t)
	etcdDir := t.TempDir() // It is removed after the nodes have stopped.
	var nodes []*standin.Node
	for i := range 3 {
		nodes = append(nodes, addNode(t, fmt.Sprintf("%s-m%d", in.Namespace, i+1), map[string]string{controlPlaneRole: ""}))
		require.NoError(t, nodes[i].RunKubeadm(t.Context()))
	}
	s := newTrio(in, nodes...)
	s.hasPreset, s.etcdDir = true, etcdDir
	s.useKubeSystem()
	machines.RunMemberAgents(t.Context(), plane.AgentStarter(planeguard))
	return s
}

// startPresetTrio runs etcd and the Kubeadm preset, with more fields.
func startPresetTrio(t *testing.T, fields string) *trio {
	s := newPresetTrio(t)
	s.runEtcd()
	s.apply(kubeadmEntry(fields))
	s.start(oldImage)
	s.awaitHealthy()
	return s
}

// newPlainTrio is for a guard with no preset, and so with no agent and no webhook.
func newPlainTrio(t *testing.T) *trio {
	in := newInstallation(t)
	return newTrio(in, in.masters[0].Node, in.masters[1].Node, in.masters[2].Node)
}

func startPlainTrio(t *testing.T) *trio {
	s := newPlainTrio(t)
	s.apply(s.entry("server", ""))
	s.start(oldImage)
	s.awaitHealthy()
	return s
}

func kubeadmEntry(fields string) string {
	return `{name: control-plane, ` + fields + ` preset: Kubeadm, minReadySeconds: 1}`
}

func (s *trio) runEtcd() {
	require.NoError(s.t, standin.RunEtcd(s.t.Context(), s.etcdDir, s.nodes[s.m1], s.nodes[s.m2], s.nodes[s.m3]))
}

func (s *trio) names() []string { return []string{s.m1, s.m2, s.m3} }

// subtest runs the function on the members as they are.
func (s *trio) subtest(name string, test func(*trio)) (ran bool) {
	s.t.Run(name, func(t *testing.T) {
		ran = true
		in, sub := *s.installation, *s
		in.t, in.T, sub.installation, sub.status.t = t, t, &in, t
		plane.DumpOnFailure(t, s.Namespace)
		test(&sub)
	})
	return ran
}

// step is a subtest after which whatever it has broken, cordoned or locked is restored.
func (s *trio) step(name string, test func(*trio)) {
	s.t.Helper()
	if !s.subtest(name, test) {
		return
	}
	machines.RunAPIServerOn(nil)
	for name, node := range s.nodes {
		node.Silence(false)
		node.CrashAgent(false)
		s.mend(name)
		s.Cordon(name, false)
	}
	s.Run("annotate", "nodes", s.m1, s.m2, s.m3, "planeguard.dev/release-")
	s.Run("delete", "pods,pdb", "--all", "--force", "-n", s.workloads)
	if hasExited(s.operator.Process) {
		s.restartOperator()
	}
	cluster.Eventually(s.t, func() error {
		locks, err := s.cli.List(s.t.Context())
		for node := range locks {
			err = errors.Join(err, s.cli.Exits(s.t.Context(), 0, "end --force "+node))
		}
		return errors.Join(err, s.BudgetIs(2, 3)) // A new operator may have yet to restore a lock.
	})
	s.awaitHealthy()
}

// awaitHealthy waits until any one member may go.
func (s *trio) awaitHealthy() {
	s.t.Helper()
	if s.hasPreset {
		s.AwaitPods(3, isReadyByAgent)
		s.AwaitCondition(cluster.EvictionsChecked, yes)
	}
	s.AwaitCondition("Progressing", no)
	cluster.Eventually(s.t, func() error {
		return errors.Join(s.BudgetIs(2, 3), s.Evictable(s.m1, true), s.Evictable(s.m2, true), s.Evictable(s.m3, true))
	})
}

// restartOperator does not wait for the Lease of one that was killed.
func (s *trio) restartOperator() {
	s.Delete("leases", "--all", "-n", cluster.OperatorNamespace)
	s.start(oldImage)
}

// fail stops the member's etcd, or with no preset makes its operand fail.
func (s *trio) fail(node string) {
	s.failed[node] = true
	if s.hasPreset {
		s.nodes[node].Etcd.Kill()
	} else {
		s.nodes[node].Operand("server").SetHealthy(false)
	}
}

// failAndAwait returns once the kubelet has seen the fault too.
func (s *trio) failAndAwait(node string) {
	s.t.Helper()
	s.fail(node)
	cluster.Eventually(s.t, func() error {
		return cluster.Expect(!slices.Contains(s.NodesWhere(cluster.Ready), node), "the guard on %s is Ready", node)
	})
}

func (s *trio) mend(node string) {
	switch {
	case !s.failed[node]:
	case s.hasPreset:
		require.NoError(s.t, s.nodes[node].Etcd.Start())
	default:
		s.nodes[node].Operand("server").SetHealthy(true)
	}
	delete(s.failed, node)
}

func (s *trio) runWorkload(node, name string, stopsAfter time.Duration) {
	s.t.Helper()
	// The namespace's service account may not be there yet.
	cluster.Eventually(s.t, func() error { return s.nodes[node].RunWorkload(s.t.Context(), s.workloads, name, stopsAfter) })
	s.Run("wait", "--for=condition=Ready", "-n", s.workloads, "pod/"+name)
}

func (s *trio) awaitNoGuard(node string) {
	s.t.Helper()
	cluster.Eventually(s.t, func() error { return cluster.Expect(s.Pods()[node] == nil, "%s has a guard", node) })
}

// job is a command that runs beside the test.
type job struct {
	*process.Process
	t *testing.T
}

func (s *trio) startJob(command *exec.Cmd) job {
	s.t.Helper()
	p, err := process.Start(filepath.Join(s.t.TempDir(), "out"), command)
	require.NoError(s.t, err)
	s.t.Cleanup(p.Kill)
	return job{p, s.t}
}

func (s *trio) startMaintenance(args ...string) job {
	return s.startJob(s.cli.Command(s.t.Context(), args...))
}

func (s *trio) startDrain(node string, flags ...string) job {
	args := []string{"--kubeconfig", s.Kubeconfig, "--cache-dir=", "drain", node, "--ignore-daemonsets", "--force"}
	return s.startJob(exec.CommandContext(s.t.Context(), s.KubectlPath(), append(args, flags...)...))
}

func hasExited(p *process.Process) bool {
	select {
	case <-p.Exited():
		return true
	default:
		return false
	}
}

func (j job) output() string { return j.Log(1000) }

func (j job) isRunning() error {
	return cluster.Expect(!hasExited(j.Process), "it has ended:\n%s", j.output())
}

// await waits until the job has ended, or done is true.
func (j job) await(done func() bool) {
	j.t.Helper()
	cluster.Eventually(j.t, func() error { return cluster.Expect(hasExited(j.Process) || done(), "it has printed:\n%s", j.output()) })
}

// requireExit waits for the job's end, and requires its exit code and that it has printed the texts.
func (j job) requireExit(code int, texts ...string) {
	j.t.Helper()
	j.await(func() bool { return false })
	require.NoError(j.t, cluster.Expect(j.ExitCode() == code && cluster.HasAll(j.output(), texts...),
		"want exit code %d and %q, have %d and:\n%s", code, texts, j.ExitCode(), j.output()))
}

var refusalPattern = regexp.MustCompile(`disruption budget|denied the request|failed calling webhook`)

// refusals returns the lines in which a drain says that it was refused the node's guard. kubectl names the pod of an
// eviction, and not that of a deletion.
func (s *trio) refusals(drain job, node string) []string {
	return slices.DeleteFunc(strings.Split(drain.output(), "\n"), func(line string) bool {
		isOfAnotherPod := strings.Contains(line, "when evicting") && !strings.Contains(line, s.PodName(node)) && !strings.Contains(line, s.PlaceholderName(node))
		return isOfAnotherPod || !refusalPattern.MatchString(line)
	})
}

// drainIsRefused runs a drain up to its first refusal, which under a preset must have the texts. With no preset only
// the budget refuses, and it gives no reason. The node stays cordoned.
func (s *trio) drainIsRefused(node string, texts []string, flags ...string) error {
	s.t.Helper()
	drain := s.startDrain(node, flags...)
	defer drain.Kill()
	drain.await(func() bool { return len(s.refusals(drain, node)) > 0 })
	refusals := s.refusals(drain, node)
	return cluster.Expect(len(refusals) > 0 && (!s.hasPreset || cluster.HasAll(refusals[0], texts...)),
		"want the drain of %s refused with %q, have:\n%s", node, texts, drain.output())
}

// naming lists the texts that a refusal must have.
func naming(texts ...string) []string { return texts }
