package network

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/controlplane"
	"github.com/planeguard/planeguard/test/internal/process"
	"github.com/planeguard/planeguard/test/internal/repo"
)

// apiServerIP is that of the Service "kubernetes", and so in the API server's certificate. The switch has it.
const apiServerIP = "198.19.0.1"

// kubernetes is a local control plane whose Nodes are the machines. They have no kubelet, so it runs their pods'
// programs itself, each with the rights of its own service account.
type kubernetes struct {
	*controlplane.ControlPlane
	b        *testing.B
	nodes    []*machine
	port     string
	operator *controlplane.Operator
	// programs are those that start has run.
	programs []*process.Process
}

func startKubernetes(b *testing.B, l *lan) *kubernetes {
	plane, err := controlplane.Start(b.Context(), "--bind-address=0.0.0.0", // Of the sandbox's network.
		"--service-cluster-ip-range=198.19.0.0/16,2001:db8:3::/112")
	require.NoError(b, err)
	b.Cleanup(plane.Stop)
	plane.ControllerManager.Kill() // The Nodes stay Ready.
	server, err := url.Parse(plane.Config.Host)
	require.NoError(b, err)
	ipBatch(b, "address add "+apiServerIP+"/32 dev switch\n")
	for _, m := range l.nodes {
		m.ip("route add " + apiServerIP + " dev eth0")
		_, err := plane.Kube.CoreV1().Nodes().Create(b.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: m.name},
			Status: corev1.NodeStatus{
				Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
				Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: m.address()}},
			},
		}, metav1.CreateOptions{})
		require.NoError(b, err)
	}
	return &kubernetes{ControlPlane: plane, b: b, nodes: l.nodes, port: server.Port()}
}

// addPods waits for a DaemonSet, and gives each machine a Ready pod of it, named after both.
func (k *kubernetes) addPods(namespace, daemonSet string) (template corev1.PodTemplateSpec) {
	cluster.Eventually(k.b, func() error {
		stored, err := k.Kube.AppsV1().DaemonSets(namespace).Get(k.b.Context(), daemonSet, metav1.GetOptions{})
		template = stored.Spec.Template
		template.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(stored, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
		return err
	})
	for _, m := range k.nodes {
		k.addPod(namespace, daemonSet+"-"+m.name, template, m)
	}
	return template
}

func (k *kubernetes) addPod(namespace, name string, template corev1.PodTemplateSpec, on *machine) {
	pods, pod := k.Kube.CoreV1().Pods(namespace), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.Spec.NodeName = name, on.name
	pod, err := pods.Create(k.b.Context(), pod, metav1.CreateOptions{})
	require.NoError(k.b, err)
	pod.Status.Phase, pod.Status.HostIP, pod.Status.PodIP = corev1.PodRunning, on.address(), on.address()
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	_, err = pods.UpdateStatus(k.b.Context(), pod, metav1.UpdateOptions{})
	require.NoError(k.b, err)
}

// kubeconfigFor returns one that works on the machines too.
func (k *kubernetes) kubeconfigFor(namespace, account string) string {
	path, err := k.KubeconfigFor(k.b.Context(), namespace, account)
	require.NoError(k.b, err)
	config := clientcmd.GetConfigFromFileOrDie(path)
	for _, server := range config.Clusters {
		server.Server = "https://" + apiServerIP + ":" + k.port
	}
	require.NoError(k.b, clientcmd.WriteToFile(*config, path))
	return path
}

// start runs a command until the benchmark ends.
func (k *kubernetes) start(command *exec.Cmd) *process.Process {
	running, err := process.Start(filepath.Join(k.b.TempDir(), "log"), command)
	require.NoError(k.b, err)
	k.b.Cleanup(func() {
		if running.Kill(); k.b.Failed() {
			k.b.Logf("%s:\n%s", command, running.Log(10))
		}
	})
	k.programs = append(k.programs, running)
	return running
}

// awaitIdle waits until the API server and the pods' programs have finished with the last event.
func (k *kubernetes) awaitIdle() {
	const window = 500 * time.Millisecond
	used := func() (total time.Duration) {
		for _, program := range append([]*process.Process{k.APIServer()}, k.programs...) {
			used, _ := process.CPUTime(program.PID()) // One that has ended uses none.
			total += used
		}
		return total
	}
	cluster.Eventually(k.b, func() error {
		before := used()
		time.Sleep(window)
		return cluster.Expect(used()-before < window/4, "they use over a quarter of a core")
	})
}

// startPlaneguard runs the operator, and the agents of a pool with these fields in its spec.
func (k *kubernetes) startPlaneguard(spec string) (pool cluster.Pool, agents []*process.Process) {
	ctx := k.b.Context()
	require.NoError(k.b, k.Install(ctx, repo.Path("bin", "planeguard"), "--image", "example.com/planeguard:1"))
	require.NoError(k.b, k.Apply(ctx, cluster.PlaneGuardWith()))
	var err error
	k.operator, err = k.StartOperator(ctx, repo.Path("bin", "planeguard"), "example.com/planeguard:1")
	require.NoError(k.b, err)
	pool = k.Pool(k.b, cluster.OperatorNamespace, "bench")
	pool.Set(nil, spec)
	pod := k.addPods(pool.Namespace, "bench-vip").Spec
	k.mountServiceAccount(pool.Namespace, pod.ServiceAccountName)
	config, err := k.Kube.CoreV1().ConfigMaps(pool.Namespace).Get(ctx, "bench-vip", metav1.GetOptions{})
	require.NoError(k.b, err)
	ofThePool := slices.DeleteFunc(pod.Containers[0].Args, func(arg string) bool {
		return !strings.HasPrefix(arg, "--namespace=") && !strings.Contains(arg, "-map=")
	})
	for _, m := range k.nodes {
		m.write(protocol.ConfigKey, config.Data[protocol.ConfigKey])
		command := m.agentCommand(slices.Concat(ofThePool, []string{"--config", filepath.Join(m.dir, protocol.ConfigKey), "--node-name", m.name, "--node-ip", m.address()})...)
		command.Env = append(command.Env, "KUBERNETES_SERVICE_HOST="+apiServerIP, "KUBERNETES_SERVICE_PORT="+k.port, "NO_PROXY=*")
		agents = append(agents, k.start(command))
	}
	pool.AwaitSettled(len(k.nodes))
	return pool, agents
}

// mountServiceAccount puts a token where a pod has it. Only the sandbox sees the mount.
func (k *kubernetes) mountServiceAccount(namespace, account string) {
	const dir = "/run/secrets/kubernetes.io/serviceaccount"
	config, err := clientcmd.BuildConfigFromFlags("", k.kubeconfigFor(namespace, account))
	require.NoError(k.b, err)
	require.NoError(k.b, syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""))
	k.b.Cleanup(func() { require.NoError(k.b, syscall.Unmount("/run", syscall.MNT_DETACH)) })
	require.NoError(k.b, errors.Join(os.MkdirAll(dir, 0o700),
		os.WriteFile(dir+"/token", []byte(config.BearerToken), 0o600), os.Symlink(config.CAFile, dir+"/ca.crt")))
}

// startMetalLB applies MetalLB's own manifests for layer 2, and runs their programs with the default settings. Its
// webhook, which checks only its own resources, is left out. The class may be empty.
func (k *kubernetes) startMetalLB(class string, ranges []string) (controller *process.Process, speakers []*process.Process) {
	const namespace = "metallb-system"
	ctx, dir := k.b.Context(), repo.Path("_output", "tools", "metallb")
	for _, args := range [][]string{
		{"apply", "--server-side", "-f", filepath.Join(dir, "metallb-native.yaml")},
		{"delete", "validatingwebhookconfiguration", "metallb-webhook-configuration"},
	} {
		_, err := k.Kubectl(ctx, args...)
		require.NoError(k.b, err)
	}
	cluster.Eventually(k.b, func() error {
		return k.Apply(ctx, fmt.Sprintf(`
{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {namespace: %[1]s, name: bench}, spec: {addresses: %[2]s}}
---
{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {namespace: %[1]s, name: bench}}
`, namespace, cluster.List(ranges...)))
	})
	run := func(enter []string, program, pod string, flags ...string) *process.Process {
		words := slices.Concat(enter, []string{filepath.Join(dir, program), "--namespace", namespace, "--pod-name", pod, "--lb-class", class}, flags)
		command := exec.Command(words[0], words[1:]...)
		command.Env = append(os.Environ(), "KUBECONFIG="+k.kubeconfigFor(namespace, program), "NO_PROXY=*")
		return k.start(command)
	}
	deployment, err := k.Kube.AppsV1().Deployments(namespace).Get(ctx, "controller", metav1.GetOptions{})
	require.NoError(k.b, err)
	k.addPod(namespace, "controller", deployment.Spec.Template, k.nodes[0])
	controller = run(nil, "controller", "controller", "--webhook-mode=disabled")
	k.addPods(namespace, "speaker")
	for _, m := range k.nodes {
		speakers = append(speakers, run(m.enter(), "speaker", "speaker-"+m.name,
			"--node-name", m.name, "--ml-bindaddr", m.address(), "--ml-labels=app=metallb,component=speaker"))
	}
	for _, speaker := range speakers {
		cluster.Eventually(k.b, func() error {
			joined := strings.Count(speaker.Log(1000), `"node event":"NodeJoin"`)
			return cluster.Expect(joined >= len(speakers), "a speaker knows of %d nodes", joined)
		})
	}
	return controller, speakers
}
