package scale

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/figures"
	"github.com/planeguard/planeguard/test/internal/guestapi"
)

const (
	nodesPerGuest = 50
	guestWindow   = 2 * time.Second
	idleWindow    = 30 * time.Second
	writesPolicy  = `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [
  {"level": "None", "resources": [{"group": "coordination.k8s.io"}]},
  {"level": "Metadata", "verbs": ["create", "update", "patch", "delete"], "userGroups": ["system:serviceaccounts:planeguard-system"]}]}`
)

// hotel is the operator's binary and its guests, each with a namespace, a pool and an API server's address of its own.
type hotel struct {
	*contest
	backend arena
	guests  []cluster.Guest
	servers []*guestapi.Server
}

func BenchmarkGuests(b *testing.B) {
	klog.SetLogger(logr.Discard())
	h := openHotel(b)
	var rows []figures.Row
	for _, guests := range []int{1, 10, 100} {
		h.growTo(guests)
		rows = append(rows, h.idle()...)
	}
	rows = append(rows, h.cleanupDelay("Seconds from a stale Node's window until it is deleted, with no guest hanging"))
	for _, server := range h.servers[90:] {
		server.Fault.Store(&guestapi.Hang)
	}
	h.guests[99].AwaitCondition(v1alpha1.GuestReachable, metav1.ConditionFalse)
	rows = append(rows, h.cleanupDelay("The same with 10 of 100 hanging"))
	rows = append(rows, figures.Row{Measure: "Peak resident memory, MiB", Ours: []float64{float64(h.procStatus().VmHWM) / (1 << 20)}})
	figures.Print("no peer", rows...)
}

func openHotel(b *testing.B) *hotel {
	c, _ := prepareContest(b, writesPolicy, nil)
	ctx, h := b.Context(), &hotel{contest: c, backend: newArena(b)}
	var grants []string
	for i := range 100 {
		grants = append(grants, fmt.Sprintf("{namespace: guest-%d, cidrs: [198.51.100.0/24]}", i))
	}
	require.NoError(b, h.Apply(ctx, cluster.PlaneGuardWith()+"  addressGrants: ["+strings.Join(grants, ", ")+"]"))
	var err error
	h.ours, err = h.StartOperator(ctx, planeguard, image)
	require.NoError(b, err)
	return h
}

func (h *hotel) addNode(guest string, index int, changes ...func(*corev1.Node)) error {
	return createWorker(h.b.Context(), h.backend.Kube, index, append(changes, func(node *corev1.Node) { node.Labels[guestapi.Label] = guest })...)
}

func (h *hotel) growTo(guests int) {
	ctx := h.b.Context()
	var manifests, namespaces []string
	var creating errgroup.Group
	creating.SetLimit(8)
	first := len(h.guests)
	for i := first; i < guests; i++ {
		name := fmt.Sprint("guest-", i)
		g, pool := cluster.Guest{Cluster: h.Cluster, T: h.b, Namespace: name, Name: "guest"}, cluster.Pool{Namespace: name, Name: "api"}
		h.guests, h.servers = append(h.guests, g), append(h.servers, guestapi.Serve(h.b, h.backend.Config, name))
		address := fmt.Sprint("198.51.100.", i+1)
		namespaces = append(namespaces, "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+"}}\n")
		manifests = append(manifests, pool.Manifest([]string{address}, "controlPlaneEndpoint: {host: "+address+", port: 7443}"),
			g.Manifest(cluster.PoolRef("api"), g.SecretRef(), "nodeCleanup: {matchByName: true, minimumNodeAge: 1s, confirmFor: "+guestWindow.String()+"}"))
		for range nodesPerGuest {
			index := h.workers
			h.workers++
			creating.Go(func() error { return h.addNode(name, index) })
		}
	}
	require.NoError(h.b, creating.Wait())
	require.NoError(h.b, h.backend.Apply(ctx, "---\n"+strings.Join(namespaces, "---\n")))
	require.NoError(h.b, h.Apply(ctx, "---\n"+strings.Join(append(namespaces, manifests...), "---\n")))
	for i := first; i < guests; i++ {
		h.guests[i].SetKubeconfig(h.servers[i].Kubeconfig("token"))
	}
	for _, g := range h.guests[first:] {
		g.AwaitPhase(v1alpha1.PhaseProvisioned)
		g.AwaitCondition(v1alpha1.GuestNodeCleanupBlocked, metav1.ConditionFalse)
	}
}

func (h *hotel) writes() (count int) {
	log, err := os.ReadFile(h.auditLog)
	require.NoError(h.b, err)
	require.Contains(h.b, string(log), "guestclusters", "the audit log does not show the operator")
	for _, server := range h.servers {
		count += server.Traffic("token").Writes
	}
	return count + bytes.Count(log, []byte("\n"))
}

var goroutineTotal = regexp.MustCompile(`goroutine profile: total (\d+)`)

func (h *hotel) idle() []figures.Row {
	// No agent runs here. Once the pools have said so for long enough, nothing more changes.
	if len(h.guests) == 100 {
		time.Sleep(2*time.Minute + 10*time.Second)
	} else {
		time.Sleep(5 * time.Second)
	}
	writes, cpu := h.writes(), h.cpuTime(h.ours)
	time.Sleep(idleWindow)
	writes, cpu = h.writes()-writes, h.cpuTime(h.ours)-cpu
	resident := h.procStatus().VmRSS
	_, profile, err := h.ours.Get(h.b.Context(), "/debug/pprof/goroutine?debug=1", h.Config.BearerToken)
	require.NoError(h.b, err)
	goroutines, err := strconv.ParseFloat(goroutineTotal.FindStringSubmatch(profile)[1], 64)
	require.NoError(h.b, err)
	row := func(measure string, value float64) figures.Row {
		return figures.Row{Measure: fmt.Sprintf("%d guests: %s", len(h.guests), measure), Ours: []float64{value}}
	}
	return []figures.Row{
		row("resident memory, MiB", float64(resident)/(1<<20)), row("live heap, MiB", h.liveHeap(h.ours)), row("goroutines", goroutines),
		row("CPU, % of a core", 100*float64(cpu)/float64(idleWindow)), row("writes to host and guests in "+idleWindow.String(), float64(writes)),
	}
}

func (h *hotel) procStatus() procfs.ProcStatus {
	process, err := procfs.NewProc(h.ours.PID())
	require.NoError(h.b, err)
	status, err := process.NewStatus()
	require.NoError(h.b, err)
	return status
}

// cleanupDelay gives ten of the guests that answer a stale Node, one after the other.
func (h *hotel) cleanupDelay(measure string) figures.Row {
	ctx, row := h.b.Context(), figures.Row{Measure: measure}
	for i, g := range h.guests[:10] {
		for j := range nodesPerGuest {
			machine := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: workerName(i*nodesPerGuest + j)}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "machine", Image: image}}}}
			if _, err := h.Kube.CoreV1().Pods(g.Namespace).Create(ctx, machine, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
				require.NoError(h.b, err)
			}
		}
		h.workers++
		require.NoError(h.b, h.addNode(g.Namespace, h.workers, lost))
		ends := time.Now().Add(guestWindow)
		time.Sleep(guestWindow)
		cluster.Eventually(h.b, func() error {
			_, err := h.backend.Kube.CoreV1().Nodes().Get(ctx, workerName(h.workers), metav1.GetOptions{})
			return cluster.Expect(apierrors.IsNotFound(err), "it is still there")
		})
		row.Ours = append(row.Ours, time.Since(ends).Seconds())
	}
	return row
}
