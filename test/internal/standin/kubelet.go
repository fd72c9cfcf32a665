package standin

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Unpullable in an image's name makes its pull fail.
const Unpullable = "unpullable"

// container is what the kubelet knows of one container.
type container struct {
	image    string
	started  bool // Whether any image has ever run.
	restarts int32
	ready    *atomic.Bool
	stop     context.CancelFunc
}

func (n *Node) runPods(ctx context.Context) {
	containers := map[types.UID]map[string]*container{}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if n.silent.Load() {
			continue
		}
		items, _ := n.machines.pods.ByIndex(byNode, n.Name) // The index exists.
		present := map[types.UID]bool{}
		for _, item := range items {
			pod := item.(*corev1.Pod)
			if present[pod.UID] = true; containers[pod.UID] == nil {
				containers[pod.UID] = map[string]*container{}
			}
			n.syncPod(ctx, pod, containers[pod.UID])
		}
		for uid, gone := range containers {
			if !present[uid] {
				for _, c := range gone {
					c.stop()
				}
				delete(containers, uid)
			}
		}
	}
}

// syncPod ignores failed writes: the next tick tries again.
func (n *Node) syncPod(ctx context.Context, pod *corev1.Pod, containers map[string]*container) {
	pods := n.machines.client.CoreV1().Pods(pod.Namespace)
	if pod.DeletionTimestamp != nil {
		if hasStopped(pod) {
			_ = n.removePod(ctx, pod)
		}
		return
	}
	if pod.Status.Phase == corev1.PodFailed {
		return
	}
	updated := pod.DeepCopy()
	state := &updated.Status
	state.Phase, state.PodIP, state.PodIPs, state.ContainerStatuses = corev1.PodRunning, n.IP, []corev1.PodIP{{IP: n.IP}}, nil
	ready := true
	for _, spec := range pod.Spec.Containers {
		c := n.ensureContainer(ctx, pod, spec, containers)
		containerStatus := corev1.ContainerStatus{Name: spec.Name, Image: spec.Image, Ready: c.ready.Load(), RestartCount: c.restarts}
		switch {
		case strings.Contains(spec.Image, Unpullable):
			containerStatus.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}
		case pod.Labels[agentLabel] != "" && n.agentCrashed.Load():
			containerStatus.Ready, containerStatus.State.Waiting = false, &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
		default:
			containerStatus.State.Running = &corev1.ContainerStateRunning{}
		}
		if !c.started {
			state.Phase = corev1.PodPending
		}
		ready = ready && containerStatus.Ready
		state.ContainerStatuses = append(state.ContainerStatuses, containerStatus)
	}
	for _, conditionType := range []corev1.PodConditionType{corev1.PodReady, corev1.ContainersReady} {
		ofType := func(condition corev1.PodCondition) bool { return condition.Type == conditionType }
		if i := slices.IndexFunc(state.Conditions, ofType); i < 0 || state.Conditions[i].Status != status(ready) {
			state.Conditions = append(slices.DeleteFunc(state.Conditions, ofType),
				corev1.PodCondition{Type: conditionType, Status: status(ready), LastTransitionTime: metav1.Now()})
		}
	}
	if !equality.Semantic.DeepEqual(updated.Status, pod.Status) {
		_, _ = pods.UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	}
}

// removePod is the last step of a deletion. It has the kubelet's name, which admission may go by, and the UID, since
// a new pod may have taken the name already.
func (n *Node) removePod(ctx context.Context, pod *corev1.Pod) error {
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	options.GracePeriodSeconds = new(int64)
	return n.machines.client.CoreV1().RESTClient().Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SetHeader(authenticationv1.ImpersonateUserHeader, "system:node:"+n.Name).
		SetHeader(authenticationv1.ImpersonateGroupHeader, "system:nodes", "system:masters"). // There is no Node authorizer.
		Body(options).Do(ctx).Error()
}

// ensureContainer starts the container, or restarts it if its image has changed.
func (n *Node) ensureContainer(ctx context.Context, pod *corev1.Pod, spec corev1.Container, containers map[string]*container) *container {
	old := containers[spec.Name]
	if old != nil && old.image == spec.Image {
		return old
	}
	c := &container{image: spec.Image, ready: &atomic.Bool{}}
	containers[spec.Name] = c
	if old != nil {
		old.stop()
		c.started, c.restarts = old.started, old.restarts
	}
	ctx, c.stop = context.WithCancel(ctx)
	if strings.Contains(spec.Image, Unpullable) {
		return c
	}
	if c.started {
		c.restarts++
	}
	c.started = true
	if pod.Labels[agentLabel] != "" {
		n.running.Go(func() { n.runAgent(ctx, pod, spec) })
	}
	if spec.ReadinessProbe == nil {
		c.ready.Store(true)
	} else {
		n.running.Go(func() { n.probe(ctx, spec, c.ready) })
	}
	return c
}

func (n *Node) probe(ctx context.Context, spec corev1.Container, ready *atomic.Bool) {
	probe, port := spec.ReadinessProbe, spec.ReadinessProbe.HTTPGet.Port.String()
	for _, named := range spec.Ports {
		if named.Name == port {
			port = itoa(named.ContainerPort)
		}
	}
	host := probe.HTTPGet.Host
	if host == "" || host == "127.0.0.1" {
		host = n.IP // Each node's loopback is its own.
	}
	if !net.ParseIP(host).IsLoopback() {
		return // Test traffic stays on this machine.
	}
	url := strings.ToLower(string(probe.HTTPGet.Scheme)) + "://" + net.JoinHostPort(host, port) + path.Join("/", probe.HTTPGet.Path)
	client := &http.Client{
		Timeout:   time.Duration(probe.TimeoutSeconds) * time.Second,
		Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}, //nolint:gosec // As the kubelet does.
	}
	defer client.CloseIdleConnections()
	var passes, failures int32
	// The first pause stands for the container's start, during which it is seen to be unready.
	for pause := 4 * tick; ; pause = time.Duration(probe.PeriodSeconds) * time.Second {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		if get(ctx, client, url) {
			passes, failures = passes+1, 0
		} else {
			passes, failures = 0, failures+1
		}
		if passes >= probe.SuccessThreshold || failures >= probe.FailureThreshold {
			ready.Store(passes > 0)
		}
	}
}

func get(ctx context.Context, client *http.Client, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode < http.StatusBadRequest
}
