// Command peer runs library-go's own guard as an OpenShift component operator would, for the benchmarks to
// compare against. It guards one of kubeadm's static pods, and reports to KubeScheduler/cluster. With --drop-in it runs
// planeguard's drop-in guard in the same way.
package main

import (
	"context"
	"os"
	"time"

	"github.com/openshift/library-go/pkg/controller/controllercmd"
	"github.com/openshift/library-go/pkg/operator/staticpod/controller/guard"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/component-base/cli"
	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/test/internal/consumer"
)

// resync is what OpenShift's operators give their informers.
const resync = 10 * time.Minute

type options struct {
	component, port, image string
	// dropIn is the namespace of the drop-in guard, and the name of its KubeScheduler.
	dropIn      string
	hasFailover bool
}

func main() {
	var o options
	config := controllercmd.NewControllerCommandConfig("peer", version.Info{}, o.run, clock.RealClock{})
	config.DisableLeaderElection = true
	command := config.NewCommandWithContext(context.Background())
	command.Flags().StringVar(&o.component, "component", "", "the static pod to guard")
	command.Flags().StringVar(&o.port, "port", "", "where it serves /readyz")
	command.Flags().StringVar(&o.image, "image", "", "an image with bash, sleep and xargs")
	command.Flags().StringVar(&o.dropIn, "drop-in", "", "run the drop-in guard, in this namespace")
	command.Flags().BoolVar(&o.hasFailover, "failover", false, "give the drop-in guard API failover")
	os.Exit(cli.Run(command))
}

func (o *options) run(ctx context.Context, cc *controllercmd.ControllerContext) error {
	if o.dropIn != "" {
		return o.runDropIn(ctx, cc)
	}
	if err := os.Setenv("OPERATOR_IMAGE", o.image); err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(cc.ProtoKubeConfig)
	if err != nil {
		return err
	}
	operator, err := consumer.NewOperatorClient(ctx, cc.KubeConfig, "cluster")
	if err != nil {
		return err
	}
	namespaced := informers.NewSharedInformerFactoryWithOptions(client, resync, informers.WithNamespace(metav1.NamespaceSystem))
	clusterWide := informers.NewSharedInformerFactory(client, resync)
	controller, err := guard.NewGuardController(metav1.NamespaceSystem, labels.Set{"component": o.component}.AsSelector(),
		"peer", "peer", o.port, "readyz", nil, namespaced, clusterWide, operator,
		withHostUsers{client.CoreV1()}, client.PolicyV1(), client.CoreV1(), cc.EventRecorder,
		func() (bool, bool, error) { return true, true, nil }, nil)
	if err != nil {
		return err
	}
	namespaced.Start(ctx.Done())
	clusterWide.Start(ctx.Done())
	controller.Run(ctx, 1)
	return nil
}

// withHostUsers drops hostUsers: false, with which the pods never start on a runtime without user namespaces.
type withHostUsers struct{ corev1client.PodsGetter }

func (w withHostUsers) Pods(namespace string) corev1client.PodInterface {
	return pods{w.PodsGetter.Pods(namespace)}
}

type pods struct{ corev1client.PodInterface }

func (p pods) Create(ctx context.Context, pod *corev1.Pod, options metav1.CreateOptions) (*corev1.Pod, error) {
	pod = pod.DeepCopy()
	pod.Spec.HostUsers = nil
	return p.PodInterface.Create(ctx, pod, options)
}
