// Package operator wires the planeguard operator together.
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
	kubeversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/internal/operator/apifailover"
	"github.com/planeguard/planeguard/internal/operator/metrics"
	"github.com/planeguard/planeguard/internal/operator/version"
)

// name is that of the component, its ClusterOperator and, with "-lock", its Lease.
const name = "planeguard"

type options struct {
	image       string
	apiFailover bool
}

// NewCommand returns the operator command.
func NewCommand() *cobra.Command {
	var o options
	config := controllercmd.NewControllerCommandConfig(name, kubeversion.Info{GitVersion: version.String()}, o.run, clock.RealClock{})
	// controllercmd's own election cannot be given our dialer, and would lose its Lease whenever the API server
	// in use dies. whileLeading runs library-go's election over a connection that fails over.
	config.DisableLeaderElection = true
	command := config.NewCommandWithContext(context.Background())
	command.Use, command.Short, command.Args = "operator", "Run the operator", cobra.NoArgs
	command.Flags().StringVar(&o.image, "image", "", "The default image of guard pods. In a pod it defaults to the operator's own.")
	command.Flags().BoolVar(&o.apiFailover, "api-failover", true, "Connect straight to a healthy API server where there are several, and move when it fails.")
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		return o.validate(command.Flag("namespace").Value.String())
	}
	return command
}

func (o *options) validate(namespace string) error {
	var errs []error
	if o.image != "" {
		if _, err := reference.ParseNormalizedNamed(o.image); err != nil {
			errs = append(errs, fmt.Errorf("--image %q: %w", o.image, err))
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
func (o *options) run(ctx context.Context, cc *controllercmd.ControllerContext) error {
	config := rest.CopyConfig(cc.KubeConfig)
	// client-go's 5 requests a second would make a hold queue behind other work.
	config.QPS, config.Burst = 100, 200
	dialer, err := apifailover.New(config)
	if err != nil {
		return err
	}
	if o.apiFailover {
		config.Dial = dialer.DialContext
	}
	kube, err := kubernetes.NewForConfig(withProtobuf(config))
	if err != nil {
		return err
	}
	if o.apiFailover {
		go dialer.Run(ctx, apifailover.WatchEndpoints(ctx, kube))
	}

	l := leader{config: config, kube: kube, recorder: sharedRecorder{cc.EventRecorder}, namespace: cc.OperatorNamespace, image: o.image, metrics: &metrics.Collector{}}
	legacyregistry.CustomMustRegister(l.metrics)
	if l.image == "" {
		if l.image, err = ownImage(ctx, kube, cc.OperatorNamespace); err != nil {
			return fmt.Errorf("finding the operator's own image, since --image is not given: %w", err)
		}
	}
	return whileLeading(ctx, withProtobuf(config), cc.OperatorNamespace, l.run)
}

func withProtobuf(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.ContentType = "application/vnd.kubernetes.protobuf"
	config.AcceptContentTypes = config.ContentType + ",application/json"
	return config
}

// ownImage reads the pod rather than a variable, which kustomize and kubectl set image would leave behind.
func ownImage(ctx context.Context, kube kubernetes.Interface, namespace string) (image string, err error) {
	err = persist(ctx, func() error {
		pod, err := kube.CoreV1().Pods(namespace).Get(ctx, os.Getenv("POD_NAME"), metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, container := range pod.Spec.Containers {
			if container.Name == "operator" || image == "" {
				image = container.Image
			}
		}
		return nil
	})
	return image, err
}

// persist retries a request of the start-up for long enough to outlast a change of API server.
func persist(ctx context.Context, request func() error) error {
	backoff := retry.DefaultRetry
	backoff.Steps, backoff.Duration = 40, 250*time.Millisecond
	return retry.OnError(backoff, func(error) bool { return ctx.Err() == nil }, request)
}
