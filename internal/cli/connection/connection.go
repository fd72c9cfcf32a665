// Package connection gives the commands kubectl's flags for finding a cluster, and clients that cannot hang.
package connection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	planeguardclient "github.com/planeguard/planeguard/pkg/generated/clientset/versioned/typed/planeguard/v1alpha1"
)

const (
	// ReadTimeout bounds one reading of the cluster, so that a script never hangs on a dead API server.
	ReadTimeout = 30 * time.Second
	// completionTimeout is as long as anyone waits after pressing Tab.
	completionTimeout = 3 * time.Second
	// pluginGrace is how long a cancelled request gets to return. Only a credential plugin delays it for that long.
	pluginGrace = time.Second
)

// Connection has kubectl's flags for finding a cluster and, after Connect, the clients for it.
type Connection struct {
	config clientcmd.ClientConfig
	files  *clientcmd.ClientConfigLoadingRules
	// Namespace is the operator's.
	Namespace, defaultNamespace string
	// Role is the ClusterRole that has the command's rights, unless that is planeguard-status.
	Role string

	Kube       kubernetes.Interface
	PlaneGuard planeguardclient.PlaneguardV1alpha1Interface
	Metadata   metadata.Interface
	plugin     credentialPlugin
	servers    *servers
}

// AddFlags adds the flags to the command. The operator is looked for in the namespace, unless a flag names another.
// A command that does not look for the operator gives "".
func (c *Connection) AddFlags(command *cobra.Command, namespace string) {
	c.defaultNamespace = namespace
	files, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	c.config, c.files = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(files, overrides), files
	names := clientcmd.RecommendedConfigOverrideFlags("")
	// The context's namespace says nothing about where the operator is.
	names.ContextOverrideFlags.Namespace.LongName = ""
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	flags := command.Flags()
	clientcmd.BindOverrideFlags(overrides, flags, names)
	flags.StringVar(&files.ExplicitPath, "kubeconfig", "", "The kubeconfig file. The default is kubectl's.")
	if namespace != "" {
		flags.StringVarP(&c.Namespace, "namespace", "n", namespace, "The operator's namespace.")
	}
	cobra.CheckErr(command.RegisterFlagCompletionFunc(clientcmd.FlagContext, c.completeContexts))
}

// PreferKubeconfig puts the file, if it exists, in the place of ~/.kube/config, which may be another cluster's.
func (c *Connection) PreferKubeconfig(file string) {
	if _, err := os.Stat(file); err == nil && os.Getenv(clientcmd.RecommendedConfigPathEnvVar) == "" {
		c.files.Precedence = []string{file}
	}
}

// Connect makes the clients. It sends no request.
func (c *Connection) Connect() error {
	// As with kubectl, an empty value means the default.
	c.Namespace = cmp.Or(strings.TrimSpace(c.Namespace), c.defaultNamespace)
	config, err := c.config.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return errors.New("no cluster is selected: set KUBECONFIG, or give --kubeconfig or --context")
	} else if err != nil {
		return fmt.Errorf("the kubeconfig, or a flag that overrides it, cannot be used: %w", err)
	}
	config.QPS, config.Burst = 50, 300 // These are kubectl's limits.
	config.UserAgent = rest.DefaultKubernetesUserAgent()
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	if c.servers, err = newServers(config, cmp.Or(client.Transport, http.DefaultTransport)); err != nil {
		return fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	client = &http.Client{Transport: c.servers, Timeout: client.Timeout}
	if config.ExecProvider != nil {
		c.plugin = credentialPlugin{command: config.ExecProvider.Command, transport: client.Transport}
		client = &http.Client{Transport: &c.plugin, Timeout: client.Timeout}
	}
	var kubeErr, metadataErr error
	c.Metadata, metadataErr = metadata.NewForConfigAndClient(config, client)
	c.Kube, kubeErr = kubernetes.NewForConfigAndClient(config, client)
	c.PlaneGuard, err = planeguardclient.NewForConfigAndClient(config, client)
	return cmp.Or(kubeErr, metadataErr, err)
}

// Explain returns the text of an error from the cluster, with what to do about it.
func (c *Connection) Explain(err error) string {
	switch {
	case c.plugin.err != nil:
		return c.plugin.err.Error()
	case apierrors.IsUnauthorized(err):
		return fmt.Sprintf("%v; the server refuses the kubeconfig's credentials, so renew them", err)
	case apierrors.IsUnexpectedServerError(err):
		return fmt.Sprintf("%v; this answer may come from a proxy, so check the kubeconfig's server URL", err)
	case apierrors.IsForbidden(err):
		role := cmp.Or(c.Role, "planeguard-status")
		return fmt.Sprintf("%v; ClusterRole %s has the rights that this command needs", err, role)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("%v; the API server did not answer in time, so check that it is up and reachable", err)
	}
	return err.Error()
}

// PluginError is set once the kubeconfig's credential plugin is stuck, after which every request fails.
func (c *Connection) PluginError() error { return c.plugin.err }

// IsPermanent reports whether the error will last until a person acts, so that waiting for a yes is pointless.
func (c *Connection) IsPermanent(err error, node string) bool {
	return c.plugin.err != nil || kube.IsNotFound(err, node) ||
		apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
}

func (c *Connection) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, _ := c.config.RawConfig() // A shell has nowhere to show an error.
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

// nodePrefix is what kubectl prints, and accepts, before the name of a Node.
var nodePrefix = regexp.MustCompile(`^nodes?/`)

// NodeName returns the name of the Node that a user has typed.
func NodeName(given string) (name string, isValid bool) {
	name = nodePrefix.ReplaceAllString(strings.ToLower(strings.TrimSpace(given)), "")
	return name, len(validation.IsDNS1123Subdomain(name)) == 0
}

// CompleteNodes completes the name of a Node for a shell.
func (c *Connection) CompleteNodes(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
	defer cancel()
	defer RelayStderr()()
	var names []string
	if c.Connect() == nil {
		nodes, _ := c.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{}) // The list is empty after an error.
		names = kube.Map(nodes.Items, func(node corev1.Node) string { return node.Name })
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// IsMissingCRD reports whether a request for one of our resources failed because its CRD is not installed.
func (c *Connection) IsMissingCRD(ctx context.Context, err error, resource string) bool {
	return c.IsNotServed(ctx, err, v1alpha1.SchemeGroupVersion.WithResource(resource))
}

// IsNotServed reports whether a request failed because the cluster has no such resource. A proxy's 404 does not count.
func (c *Connection) IsNotServed(ctx context.Context, err error, resource schema.GroupVersionResource) bool {
	if apierrors.ReasonForError(err) != metav1.StatusReasonNotFound {
		return false
	}
	served, err := kube.ServedResources(ctx, c.Kube.Discovery().RESTClient(), resource.GroupVersion())
	return err == nil && !slices.Contains(served, resource.Resource)
}
