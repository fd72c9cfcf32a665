package kubeadm

import (
	"encoding/json"
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	policyinformers "k8s.io/client-go/informers/policy/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/figures"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/process"
)

var loadTime = flag.Duration("load", 10*time.Minute, "how long the cluster is kept under CPU load")

func BenchmarkUpkeep(b *testing.B) {
	ours := install(b, preset)
	peer := startPeer(b, "kube-apiserver", "6443")
	figures.Print("library-go", imageChange(b, ours, peer), containerMemory(b), budgetRestored(b, ours, peer))
}

// BenchmarkMemberAgent measures the agents, and the operator's leader, of a cluster in which nothing happens.
func BenchmarkMemberAgent(b *testing.B) { besideRelease(b, measureIdleCost) }

func measureIdleCost(b *testing.B, g cluster.Guard) {
	const idle = 30 * time.Second
	time.Sleep(idle) // For the heap to reach its usual size.
	cpuTimes := func() (seconds []float64) {
		for _, node := range lab.Nodes {
			pids, err := node.Processes("planeguard", "member-agent")
			require.NoError(b, err)
			used, err := process.CPUTime(pids[0])
			require.NoError(b, err)
			seconds = append(seconds, used.Seconds())
		}
		return seconds
	}
	requests := func() float64 {
		count, err := lab.RequestsBy("system:serviceaccount:kube-system:control-plane-member-agent")
		require.NoError(b, err)
		require.Positive(b, count, "the audit log does not show the agents")
		return float64(count)
	}
	leader, err := g.Leader(b.Context())
	require.NoError(b, err)
	leaderTime := func() float64 {
		pid, err := kubeadm.OperatorProcess(leader.Name)
		require.NoError(b, err)
		used, err := process.CPUTime(pid)
		require.NoError(b, err)
		return used.Seconds()
	}
	requestsBefore, before, leaderBefore := requests(), cpuTimes(), leaderTime()
	time.Sleep(idle)
	operator := figures.Row{Measure: "CPU of the operator's leader, % of a core", Ours: []float64{100 * (leaderTime() - leaderBefore) / idle.Seconds()}}
	cpu := figures.Row{Measure: "CPU of one agent, % of a core"}
	for i, after := range cpuTimes() {
		cpu.Ours = append(cpu.Ours, 100*(after-before[i])/idle.Seconds())
	}
	figures.Print("library-go", operator, cpu,
		figures.Row{Measure: "Working set of one agent, MiB", Ours: workingSets(b, "control-plane-member-agent-")},
		figures.Row{Measure: "API requests of all agents meanwhile", Ours: []float64{requests() - requestsBefore}})
}

func imageChange(b *testing.B, ours cluster.Guard, peer *peer) figures.Row {
	fewestOurs := ours.WatchFewestReady(b, ours.Namespace, "planeguard.dev/guard="+ours.Name)
	fewestPeer := ours.WatchFewestReady(b, ours.Namespace, "app=guard")
	peer.start(peerUpgradeImage)
	require.NoError(b, ours.Apply(b.Context(), cluster.PlaneGuardWith(`{name: control-plane, preset: Kubeadm, image: "`+kubeadm.UpgradeImage+`"}`)))
	ours.AwaitPods(3, cluster.Runs(kubeadm.UpgradeImage))
	ours.AwaitCalm(3)
	peer.AwaitBudget(2, 3)
	require.Equal(b, strings.Repeat(peerUpgradeImage, 3), ours.Run("get", "pods", "-n", ours.Namespace, "-l", "app=guard", "-o", "jsonpath={range .items[*]}{.spec.containers[0].image}{end}"))
	if fewestOurs() < 2 {
		b.Errorf("Wrong grant: the rollout left %d healthy guards of 3", fewestOurs())
	}
	return figures.Row{Measure: "Fewest healthy guards of 3 during an image change", Peer: []float64{float64(fewestPeer())}, Ours: []float64{float64(fewestOurs())}}
}

func containerMemory(b *testing.B) figures.Row {
	time.Sleep(20 * time.Second) // The kubelet's figures are up to 15 s old.
	return figures.Row{Measure: "Working set of one guard container, MiB", Peer: workingSets(b, "peer-guard-"), Ours: workingSets(b, "control-plane-guard-")}
}

// workingSets asks the kubelets for those of the containers of pods with this prefix, in MiB.
func workingSets(b *testing.B, prefix string) (mebibytes []float64) {
	for _, node := range lab.Nodes {
		var summary struct {
			Pods []struct {
				PodRef     struct{ Name string }
				Containers []struct {
					Memory struct{ WorkingSetBytes float64 }
				}
			}
		}
		data, err := node.Kube.CoreV1().RESTClient().Get().AbsPath("/api/v1/nodes", node.Name, "proxy/stats/summary").Param("only_cpu_and_memory", "true").DoRaw(b.Context())
		require.NoError(b, err)
		require.NoError(b, json.Unmarshal(data, &summary))
		for _, pod := range summary.Pods {
			for _, container := range pod.Containers {
				if strings.HasPrefix(pod.PodRef.Name, prefix) {
					mebibytes = append(mebibytes, container.Memory.WorkingSetBytes/(1<<20))
				}
			}
		}
	}
	require.NotEmpty(b, mebibytes)
	return mebibytes
}

// budgetRestored measures the peer once: it waits for an unrelated event, which can take five minutes.
func budgetRestored(b *testing.B, ours cluster.Guard, peer *peer) figures.Row {
	restore := func(g cluster.Guard) (float64, error) {
		began := time.Now()
		if err := g.Kube.PolicyV1().PodDisruptionBudgets(g.Namespace).Delete(b.Context(), g.BudgetName(), metav1.DeleteOptions{}); err != nil {
			return 0, err
		}
		err := cluster.Poll(b.Context(), 11*time.Minute, func() error { _, err := g.Budget(); return err })
		return time.Since(began).Seconds(), err
	}
	row := figures.Row{Measure: "Budget deleted: seconds until restored", Peer: []float64{0}}
	var peerErr error
	var waiting sync.WaitGroup
	waiting.Go(func() { row.Peer[0], peerErr = restore(peer.Guard) })
	for range *runs {
		seconds, err := restore(ours)
		require.NoError(b, err)
		row.Ours = append(row.Ours, seconds)
		ours.AwaitCalm(3)
	}
	waiting.Wait()
	require.NoError(b, peerErr)
	return row
}

// BenchmarkFalseHolds keeps every core busy, beside the whole cluster's own work, and counts the times that the budget closes.
func BenchmarkFalseHolds(b *testing.B) {
	g := install(b, preset)
	fewest := g.WatchFewestReady(b, g.Namespace, "planeguard.dev/guard="+g.Name)
	closings := watchClosings(b, g)
	for range runtime.NumCPU() {
		load, err := process.Start(filepath.Join(b.TempDir(), "load.log"), exec.Command("sh", "-c", "while :; do :; done"))
		require.NoError(b, err)
		b.Cleanup(load.Kill)
	}
	time.Sleep(*loadTime)
	holds := closings.Load()
	if holds > 0 {
		b.Log(g.Run("get", "events", "-n", cluster.OperatorNamespace))
	}
	figures.Print("library-go",
		figures.Row{Measure: fmt.Sprintf("Holds in %s with %d busy loops", *loadTime, runtime.NumCPU()), Ours: []float64{float64(holds)}},
		figures.Row{Measure: "Fewest healthy guards of 3 meanwhile", Ours: []float64{float64(fewest())}})
}

// watchClosings counts the times from now on that the budget goes from allowing a drain to allowing none.
func watchClosings(b *testing.B, g cluster.Guard) *atomic.Int64 {
	isOpen := func(object any) bool {
		budget := object.(*policyv1.PodDisruptionBudget)
		return budget.Status.DisruptionsAllowed > 0 && budget.Status.ObservedGeneration == budget.Generation
	}
	var closings atomic.Int64
	informer := policyinformers.NewFilteredPodDisruptionBudgetInformer(g.Kube, g.Namespace, 0, nil,
		func(options *metav1.ListOptions) { options.FieldSelector = "metadata.name=" + g.BudgetName() })
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) {
		if isOpen(before) && !isOpen(after) {
			closings.Add(1)
		}
	}})
	require.NoError(b, err)
	go informer.RunWithContext(b.Context())
	require.True(b, cache.WaitForCacheSync(b.Context().Done(), informer.HasSynced))
	return &closings
}
