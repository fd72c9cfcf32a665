package cli

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/planeguard/planeguard/internal/cli/manifests"
	"github.com/planeguard/planeguard/internal/cli/status"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
)

// completionTimeout is as long as anyone waits after pressing Tab.
const completionTimeout = 3 * time.Second

// connection is kubectl's flags for finding a cluster.
type connection struct {
	config    clientcmd.ClientConfig
	namespace string
}

func (c *connection) addFlags(command *cobra.Command) {
	files, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	c.config = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(files, overrides)
	flags, names := command.Flags(), clientcmd.RecommendedConfigOverrideFlags("")
	// The context's namespace says nothing about where the operator is.
	names.ContextOverrideFlags.Namespace.LongName = ""
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(overrides, flags, names)
	flags.StringVar(&files.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "The kubeconfig file. The default is kubectl's.")
	flags.StringVarP(&c.namespace, "namespace", "n", manifests.Namespace, "The operator's namespace.")
	cobra.CheckErr(command.RegisterFlagCompletionFunc(clientcmd.FlagContext, c.completeContexts))
}

func (c *connection) reader() (status.Reader, error) {
	config, err := c.config.ClientConfig()
	if err != nil {
		return status.Reader{}, err
	}
	config.QPS, config.Burst = 50, 300 // As kubectl.
	reader := status.Reader{Namespace: c.namespace}
	if reader.Kube, err = kubernetes.NewForConfig(config); err == nil {
		reader.Client, err = versioned.NewForConfig(config)
	}
	return reader, err
}

func (c *connection) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, _ := c.config.RawConfig() // A shell has nowhere to show an error.
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

func (c *connection) completeNodes(command *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
	defer cancel()
	if reader, err := c.reader(); err == nil {
		if nodes, err := reader.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{}); err == nil {
			for _, node := range nodes.Items {
				names = append(names, node.Name)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
