package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/figures"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

// apiClients are an informer and a worker's kubelet that reach the API through one address, with default settings.
type apiClients struct {
	address string
	worker  *kubeadm.Node
	// newest is the time of the last write that the informer has seen, in nanoseconds.
	newest               atomic.Int64
	untilEvent, untilPod waits
}

// waits are the seconds after each power cut, by whether that has hit etcd's leader.
type waits struct{ ofFollower, ofLeader []float64 }

func (w *waits) of(isLeader bool) *[]float64 {
	if isLeader {
		return &w.ofLeader
	}
	return &w.ofFollower
}

// The peers' addresses are not in the API server's certificate, so all sides check this name in their place.
const serverName = "kubernetes"

func startAPIClients(b *testing.B, address, workerName string) *apiClients {
	worker, err := lab.AddWorker(b.Context(), workerName)
	b.Cleanup(func() { require.NoError(b, worker.PowerOff(context.Background())) })
	require.NoError(b, err)
	edit := fmt.Sprintf(`s#server: .*#server: https://%s:6443\n    tls-server-name: %s#`, address, serverName)
	_, err = worker.Run(b.Context(), "sed", "-i", edit, "/etc/kubernetes/kubelet.conf")
	require.NoError(b, errors.Join(err, worker.Signal("kubelet", syscall.SIGTERM)))

	c, config := &apiClients{address: address, worker: worker}, rest.CopyConfig(lab.ViaEndpoint.Config)
	config.Host, config.ServerName = "https://"+address+":6443", serverName
	factory := informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(config), 0, informers.WithNamespace(metav1.NamespaceDefault))
	configMaps := factory.Core().V1().ConfigMaps().Lister().ConfigMaps(metav1.NamespaceDefault)
	factory.Start(b.Context().Done())
	go func() {
		for ; b.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
			if clock, err := configMaps.Get("clock"); err == nil {
				written, _ := strconv.ParseInt(clock.Data["now"], 10, 64) // It is empty at first.
				c.newest.Store(written)
			}
		}
	}()
	return c
}

// writeClock begins a write ten times a second, so that one which etcd drops in an election delays no other.
func writeClock(ctx context.Context, server *kubeadm.Node) {
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		patch := fmt.Appendf(nil, `{"data": {"now": "%d"}}`, time.Now().UnixNano())
		go server.Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).Patch(ctx, "clock", types.MergePatchType, patch, metav1.PatchOptions{}) //nolint:errcheck // The next one follows.
	}
}

// awaitEvent returns when the informer has seen a write that began after the given time.
func (c *apiClients) awaitEvent(ctx context.Context, after time.Time) error {
	return poll(ctx, func() bool { return c.newest.Load() > after.UnixNano() })
}

// awaitNewPod creates a pod on the worker, and returns when its kubelet has made the pod's folder.
func (c *apiClients) awaitNewPod(ctx context.Context, server *kubeadm.Node) error {
	pods, created := server.Kube.CoreV1().Pods(metav1.NamespaceDefault), make(chan types.UID, 1000)
	var uids []types.UID
	var askedAt time.Time
	return poll(ctx, func() bool {
		for range len(created) {
			uids = append(uids, <-created)
		}
		if len(uids) == 0 && time.Since(askedAt) > 250*time.Millisecond {
			askedAt = time.Now()
			go func() {
				if pod, err := pods.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "new-"}, Spec: corev1.PodSpec{
					NodeName: c.worker.Name, Containers: []corev1.Container{{Name: "pause", Image: kubeadm.Image}},
				}}, metav1.CreateOptions{}); err == nil {
					created <- pod.UID
				}
			}()
		}
		return slices.ContainsFunc(uids, func(uid types.UID) bool { return c.worker.HasFile("/var/lib/kubelet/pods/" + string(uid)) })
	})
}

func poll(ctx context.Context, isDone func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, cluster.Patience)
	defer cancel()
	for ctx.Err() == nil && !isDone() {
		time.Sleep(5 * time.Millisecond)
	}
	return ctx.Err()
}

// BenchmarkClients cuts the power of a node that has the static pod's address and those of both peers.
func BenchmarkClients(b *testing.B) {
	c, g, _ := newComparison(b)
	g.Run("create", "configmap", "clock", "-n", metav1.NamespaceDefault)
	peerAddresses := frontRange(201, 2)
	c.peer = startMetalK8s(b, peerAddresses[0])
	kubeVIP := newKubeVIP(b, peerAddresses[1])
	ours := startAPIClients(b, kubeadm.Endpoint, "m4")
	peers := map[string]*apiClients{"MetalK8s": startAPIClients(b, peerAddresses[0], "m5"), "kube-vip": startAPIClients(b, peerAddresses[1], "m6")}
	sides := append(slices.Collect(maps.Values(peers)), ours)
	var untilWrite waits
	for run := range 2 * *runs {
		victim, err := lab.NodeServing(kubeadm.Endpoint)
		c.must(err)
		survivor := lab.Others(victim)[0]
		// No API server takes a write while etcd elects a leader, so that case is measured by itself.
		isLeader := run%2 == 1
		leader := map[bool]*kubeadm.Node{true: victim, false: survivor}[isLeader]
		for _, other := range lab.Others(leader) {
			other.Etcd(b).HandOverTo(leader.Etcd(b))
		}
		c.peer.stopAll()
		c.peer.first = slices.Index(lab.Nodes, victim)
		for _, node := range lab.Nodes {
			c.peer.start(node)
		}
		kubeVIP.startAt(victim)
		awaitHolder(b, peerAddresses[0], victim)
		ctx, stopWriting := context.WithCancel(b.Context())
		go writeClock(ctx, survivor)
		for _, side := range sides {
			c.must(errors.Join(side.awaitEvent(ctx, time.Now()), side.awaitNewPod(ctx, survivor)))
		}
		// A kubelet keeps reporting on a pod that it cannot start, and would so find out sooner than an idle one.
		survivor.Guard(b, "", "").Run("delete", "pods", "--all", "--force", "-n", metav1.NamespaceDefault)
		time.Sleep(5*time.Second + rand.N(10*time.Second)) // The cut should fall anywhere between two of a kubelet's heartbeats.

		for _, side := range sides {
			awaitHolder(b, side.address, victim)
		}
		c.must(victim.PowerOff(ctx))
		var waiting sync.WaitGroup
		measure := func(all *waits, await func() error) {
			waiting.Go(func() {
				if err := await(); err != nil {
					b.Error(err)
				}
				*all.of(isLeader) = append(*all.of(isLeader), time.Since(victim.BrokeAt).Seconds())
			})
		}
		for _, side := range sides {
			measure(&side.untilEvent, func() error { return side.awaitEvent(ctx, victim.BrokeAt) })
			measure(&side.untilPod, func() error { return side.awaitNewPod(ctx, survivor) })
		}
		measure(&untilWrite, func() error { return awaitWrite(ctx, survivor, victim.BrokeAt) })
		waiting.Wait()
		stopWriting()

		c.must(errors.Join(victim.Repair(b.Context()), c.services[victim].Start()))
		<-c.peer.running[victim].Exited()
		delete(c.peer.running, victim)
		g.AwaitCalm(3)
	}
	for name, peer := range peers {
		var rows []figures.Row
		for _, isLeader := range []bool{false, true} {
			cut := map[bool]string{false: "A follower", true: "etcd's leader"}[isLeader] + " loses power: seconds until "
			rows = append(rows,
				figures.Row{Measure: cut + "an informer's next event", Peer: *peer.untilEvent.of(isLeader), Ours: *ours.untilEvent.of(isLeader)},
				figures.Row{Measure: cut + "a worker's kubelet sees a new pod", Peer: *peer.untilPod.of(isLeader), Ours: *ours.untilPod.of(isLeader)},
				figures.Row{Measure: cut + "a surviving API server takes a write", Ours: *untilWrite.of(isLeader)})
		}
		figures.Print(name, rows...)
	}
}

func awaitHolder(b *testing.B, address string, node *kubeadm.Node) {
	cluster.Eventually(b, func() error {
		holder, err := lab.NodeServing(address)
		return errors.Join(err, cluster.Expect(holder == node, "%s is not on %s", address, node.Name))
	})
}

// awaitWrite shows how much of a client's wait is etcd's own, if the dead node was its leader.
func awaitWrite(ctx context.Context, server *kubeadm.Node, after time.Time) error {
	return poll(ctx, func() bool {
		cached := metav1.GetOptions{ResourceVersion: "0"}
		clock, err := server.Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).Get(ctx, "clock", cached)
		time.Sleep(20 * time.Millisecond)
		return err == nil && clock.Data["now"] > strconv.FormatInt(after.UnixNano(), 10)
	})
}
