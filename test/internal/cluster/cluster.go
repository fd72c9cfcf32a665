// Package cluster does what an administrator would to any cluster: kubectl, drains, and waiting.
package cluster

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
)

// Cluster is an administrator's access to one API server.
type Cluster struct {
	Kubeconfig string
	Config     *rest.Config
	Kube       kubernetes.Interface
	PlaneGuard versioned.Interface
	kubeBin    string
}

// Connect uses the kubeconfig with its own server, or with the given one if that is not empty.
func Connect(kubeBin, kubeconfig, server string) (*Cluster, error) {
	config, err := clientcmd.BuildConfigFromFlags(server, kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	c := &Cluster{Kubeconfig: kubeconfig, Config: config, kubeBin: kubeBin}
	if c.Kube, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	c.PlaneGuard, err = versioned.NewForConfig(config)
	return c, err
}

// KubectlPath returns the program.
func (c *Cluster) KubectlPath() string { return filepath.Join(c.kubeBin, "kubectl") }

// Kubectl runs kubectl and returns all that it printed.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	return c.KubectlWithInput(ctx, "", args...)
}

// KubectlWithInput is Kubectl with standard input.
func (c *Cluster) KubectlWithInput(ctx context.Context, input string, args ...string) (string, error) {
	flags := []string{"--kubeconfig", c.Kubeconfig, "--server", c.Config.Host, "--cache-dir="}
	command := exec.CommandContext(ctx, c.KubectlPath(), append(flags, args...)...)
	command.Stdin = strings.NewReader(input)
	out, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return string(out), err
}

// Apply applies a YAML stream on the server.
func (c *Cluster) Apply(ctx context.Context, manifests string) error {
	_, err := c.KubectlWithInput(ctx, manifests, "apply", "--server-side", "--force-conflicts", "-f", "-")
	return err
}

// Install does what the README says: planeguard manifests | kubectl apply.
func (c *Cluster) Install(ctx context.Context, planeguard string, flags ...string) error {
	manifests, err := exec.CommandContext(ctx, planeguard, append([]string{"manifests"}, flags...)...).Output()
	if err != nil {
		return fmt.Errorf("planeguard manifests: %w", err)
	}
	if _, err := c.KubectlWithInput(ctx, string(manifests), "apply", "--server-side", "-f", "-"); err != nil {
		return err
	}
	if !bytes.Contains(manifests, []byte("kind: CustomResourceDefinition")) {
		return nil
	}
	return c.AwaitCRDs(ctx)
}

// AwaitCRDs waits until every CRD is served. kubectl wait fails on one that has no status yet, so it is retried.
func (c *Cluster) AwaitCRDs(ctx context.Context) error {
	return Poll(ctx, time.Minute, func() error {
		_, err := c.Kubectl(ctx, "wait", "--for=condition=Established", "crd", "--all")
		return err
	})
}

// AwaitRight waits until a new binding has reached the authorizer.
func (c *Cluster) AwaitRight(ctx context.Context, namespace, account string, right ...string) error {
	return Poll(ctx, time.Minute, func() error {
		_, err := c.Kubectl(ctx, append([]string{"auth", "can-i", "--as=system:serviceaccount:" + namespace + ":" + account}, right...)...)
		return err
	})
}

// Drain runs kubectl drain, with the --force that a library's ownerless guard needs. The node stays cordoned whatever the outcome.
func (c *Cluster) Drain(ctx context.Context, node string, timeout time.Duration, flags ...string) (string, error) {
	return c.Kubectl(ctx, append([]string{"drain", node, "--ignore-daemonsets", "--force", "--timeout", timeout.String()}, flags...)...)
}

// SetCordon cordons or uncordons a node.
func (c *Cluster) SetCordon(ctx context.Context, node string, cordoned bool) error {
	_, err := c.Kube.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, cordoned), metav1.PatchOptions{})
	return err
}

// Evict asks the Eviction API once, and reports whether it was granted. A refusal is no error.
func (c *Cluster) Evict(ctx context.Context, namespace, pod string, dryRun bool) (bool, error) {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: pod}, DeleteOptions: &metav1.DeleteOptions{}}
	if dryRun {
		eviction.DeleteOptions.DryRun = []string{metav1.DryRunAll}
	}
	err := c.Kube.CoreV1().RESTClient().Post().Namespace(namespace).Resource("pods").Name(pod).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()
	if IsRefusal(err) {
		return false, nil
	}
	return err == nil, err
}

// IsRefusal reports whether a budget or a member agent has said no, or the API server could not ask its agent.
func IsRefusal(err error) bool {
	return apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err) && HasAll(err.Error(), "failed calling webhook", "planeguard.dev")
}
