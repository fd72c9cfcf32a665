// Package operator is the operator's process. Every replica serves health and metrics and stands for election
// (command.go). The leader runs the controllers (leader.go): those of packages guardset, poolset and guestcluster,
// the summary of their conditions (conditions.go), the one that keeps the replicas apart (spread.go) and, on OpenShift,
// a ClusterOperator (openshift.go).
package operator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/distribution/reference"
	"github.com/openshift/library-go/pkg/controller/controllercmd"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kubeversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/operator/metrics"
	"github.com/planeguard/planeguard/internal/operator/version"
	"github.com/planeguard/planeguard/pkg/operator/failover"
)

const (
	// name is that of the component and its ClusterOperator.
	name = "planeguard"
	// LeaseName is the Lease that the leader renews every second.
	LeaseName      = name + "-lock"
	requestTimeout = 3 * time.Second
)

type options struct {
	image       string
	pullSecrets []string
	apiFailover bool
}

// NewCommand returns the operator command.
func NewCommand() *cobra.Command {
	var o options
	info := kubeversion.Info{GitVersion: version.String()}
	config := controllercmd.NewControllerCommandConfig(name, info, o.run, clock.RealClock{})
	// controllercmd's own election cannot be given our dialer, and would lose its Lease whenever the API server
	// in use dies. failover.WhileLeading runs library-go's election over a connection that fails over.
	config.DisableLeaderElection = true
	command := config.NewCommandWithContext(context.Background())
	command.Use = "operator"
	command.Short = "Run the operator"
	command.Args = cobra.NoArgs
	command.Flags().StringVar(&o.image, "image", "",
		"The default image of guard pods. In a pod it defaults to the operator's own.")
	command.Flags().StringSliceVar(&o.pullSecrets, "image-pull-secrets", nil,
		"The Secrets `A,B` with which pools' agents, and guards that name none, pull images in their own namespaces.")
	command.Flags().BoolVar(&o.apiFailover, "api-failover", true,
		"Connect straight to a healthy API server where there are several, and move when it fails.")
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		return o.validate(command.Flag("namespace").Value.String())
	}
	return command
}

func (o *options) validate(namespace string) error {
	var errs []error
	if o.image != "" {
		if _, err := reference.ParseNormalizedNamed(o.image); err != nil {
			errs = append(errs, fmt.Errorf("--image %q must be like example.com/planeguard:1: %w", o.image, err))
		}
	} else if os.Getenv("POD_NAME") == "" {
		errs = append(errs, errors.New("--image is required outside a pod, or where POD_NAME is not set"))
	}
	if namespace == "" && os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		errs = append(errs, errors.New("--namespace is required outside a pod"))
	}
	return errors.Join(errs...)
}

// run is what every replica does, once controllercmd serves health and metrics.
func (o *options) run(ctx context.Context, cc *controllercmd.ControllerContext) (err error) {
	config := rest.CopyConfig(cc.KubeConfig)
	// client-go's 5 requests a second would make a hold queue behind other work.
	config.QPS, config.Burst = 100, 200
	lease := types.NamespacedName{Namespace: cc.OperatorNamespace, Name: LeaseName}
	if o.apiFailover {
		config, err = failover.Connect(ctx, config, lease)
		if err != nil {
			return err
		}
	}
	kube, err := kubernetes.NewForConfig(withProtobuf(config))
	if err != nil {
		return err
	}

	l := leader{config: config, kube: kube, namespace: cc.OperatorNamespace, image: o.image}
	l.pod, l.pullSecrets = os.Getenv("POD_NAME"), o.pullSecrets
	l.recorder = sharedRecorder{cc.EventRecorder}
	l.metrics = &metrics.Collector{}
	legacyregistry.CustomMustRegister(l.metrics)
	// This comes before the election, so that no replica has the Lease while it cannot start a guard.
	if l.image == "" {
		l.image, err = ownImage(ctx, kube, l.namespace, l.pod)
		if err != nil {
			return fmt.Errorf("cannot learn the image from the operator's pod; allow that, or set --image: %w", err)
		}
	}
	return failover.WhileLeading(ctx, withProtobuf(config), lease, l.run)
}

func withProtobuf(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.ContentType = "application/vnd.kubernetes.protobuf"
	config.AcceptContentTypes = config.ContentType + ",application/json"
	return config
}

// ownImage reads the pod rather than a variable, which kustomize and kubectl set image would leave behind.
func ownImage(ctx context.Context, kube kubernetes.Interface, namespace, podName string) (image string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second) // This outlasts a change of API server.
	defer cancel()
	err = retry(ctx, "Cannot read the operator's own pod", func(ctx context.Context) error {
		pod, err := kube.CoreV1().Pods(namespace).Get(ctx, podName, metav1.GetOptions{})
		for _, container := range pod.Spec.Containers {
			if container.Name == "operator" || image == "" {
				image = container.Image
			}
		}
		return err
	})
	return image, err
}

// retry repeats a request until it succeeds or the context ends, and returns its last error.
func retry(ctx context.Context, failure string, request func(context.Context) error) error {
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		err := request(attempt)
		cancel()
		if err == nil || !controller.Sleep(ctx, pause) {
			return err
		}
		klog.FromContext(ctx).Error(err, failure+"; trying again")
	}
}
