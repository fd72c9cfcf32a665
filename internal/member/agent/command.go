package agent

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/grpclog"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/planeguard/planeguard/internal/member/protocol"
)

type options struct {
	node, podUID                     string
	listen, kubeconfig, configDir    string
	namespace, configMap, reportsMap string
	etcd                             etcdEndpoint
}

// etcdEndpoint is where the administrator has said that etcd is. The three files are set together, or not at all.
type etcdEndpoint struct{ url, caFile, certFile, keyFile string }

// NewCommand returns the member-agent command.
func NewCommand() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "member-agent",
		Short: "Check the control plane on this node",
		Long:  "Check the control plane on this node. It is what the DaemonSet of a guard with a preset runs.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			command.SilenceUsage = true
			// gRPC would log each attempt to reach an etcd that is down, which the reports already tell of.
			grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard))
			ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return o.run(ctx)
		},
	}
	flags := command.Flags()
	required := func(value *string, name, usage string) {
		flags.StringVar(value, name, "", usage)
		cobra.CheckErr(command.MarkFlagRequired(name))
	}
	required(&o.node, "node-name", "This Node's name.")
	required(&o.podUID, "pod-uid", "The UID of the agent's pod.")
	required(&o.listen, "listen", "The loopback `address:port` on which to serve /healthz.")
	required(&o.namespace, "namespace", "The namespace of the ConfigMaps.")
	required(&o.configMap, "config-map", "The ConfigMap to follow.")
	required(&o.reportsMap, "reports-map", "The ConfigMap to report to.")
	flags.StringVar(&o.configDir, "config-dir", "",
		"Where --config-map is mounted. That copy is used until an API server answers.")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "A kubeconfig file. The default is the pod's service account.")
	flags.StringVar(&o.etcd.url, "etcd-endpoint", "",
		"The `URL` of this node's etcd: its client port with the next three flags, and otherwise its metrics port.")
	flags.StringVar(&o.etcd.caFile, "etcd-ca", "", "The `file` of the authority that signed etcd's certificate.")
	flags.StringVar(&o.etcd.certFile, "etcd-cert", "", "The `file` of a client certificate for etcd.")
	flags.StringVar(&o.etcd.keyFile, "etcd-key", "", "The `file` of that certificate's key.")
	command.MarkFlagsRequiredTogether("etcd-ca", "etcd-cert", "etcd-key")
	return command
}

func (o options) restConfig() (*rest.Config, error) {
	if o.kubeconfig == "" {
		return rest.InClusterConfig()
	}
	config, err := clientcmd.BuildConfigFromFlags("", o.kubeconfig)
	if err == nil && (config.Insecure || !rest.IsConfigTransportTLS(*config)) {
		err = errors.New("--kubeconfig must verify the server's certificate, because the agent trusts no other")
	}
	return config, err
}

func (o options) run(ctx context.Context) error {
	config, err := o.restConfig()
	if err != nil {
		return err
	}
	servers, err := newAPIServers(config, o.namespace)
	if err != nil {
		return err
	}
	local, err := newLocalTransports(servers.config)
	if err != nil {
		return err
	}
	reports := newReporter(servers, o.reportsMap, o.node, os.Stdout)
	checks := &monitor{local: local, endpoint: o.etcd, pod: types.UID(o.podUID)}
	checks.changed = func(config protocol.Config, report protocol.Report) {
		servers.prefer(config, report)
		reports.set(&report)
	}
	configure := func(text string) {
		config := protocol.Decode[protocol.Config](text)
		checks.configure(ctx, config)
		if config == nil { // This node is no member, or not yet.
			reports.set(nil)
		}
	}
	if o.configDir != "" {
		text, _ := os.ReadFile(filepath.Join(o.configDir, o.node)) // Without it, the agent waits.
		configure(string(text))
	}

	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running.Go(func() { servers.follow(ctx, o.configMap, func(c *corev1.ConfigMap) { configure(c.Data[o.node]) }) })
	// In an upgrade the new agent starts beside the old one. Only the one that has the port reports.
	listener := awaitPort(ctx, o.listen)
	if listener == nil {
		return nil
	}
	running.Go(func() { reports.run(ctx) })
	return serve(ctx, listener, checks.failures)
}
