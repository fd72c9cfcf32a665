package agent

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/monitor"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

type options struct {
	node, podUID                     string
	listen, kubeconfig, configDir    string
	namespace, configMap, reportsMap string
	guard, stateDir, fleetLock       string
	etcd                             monitor.EtcdEndpoint
	care                             []string
	snapshotDir, rebootSocket        string
	rebootUID                        int
}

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
			etcd.SilenceGRPC()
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
	required(&o.listen, "listen", "The loopback `address:port` on which to serve /healthz and the webhook.")
	required(&o.guard, "guard", "The guard's name.")
	required(&o.stateDir, "state-dir", "A folder that lasts as long as the pod, for the webhook's certificates.")
	required(&o.namespace, "namespace", "The namespace of the ConfigMaps.")
	required(&o.configMap, "config-map", "The ConfigMap to follow.")
	required(&o.reportsMap, "reports-map", "The ConfigMap to report to.")
	flags.StringVar(&o.configDir, "config-dir", "",
		"Where --config-map is mounted. That copy is used until an API server answers.")
	flags.StringVar(&o.fleetLock, "fleet-lock", "", "The loopback `address:port` on which to serve FleetLock, if any.")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "A kubeconfig file. The default is the pod's service account.")
	flags.StringVar(&o.etcd.URL, "etcd-endpoint", "",
		"The `URL` of this node's etcd: its client port with the next three flags, and otherwise its metrics port.")
	flags.StringVar(&o.etcd.CAFile, "etcd-ca", "", "The `file` of the authority that signed etcd's certificate.")
	flags.StringVar(&o.etcd.CertFile, "etcd-cert", "", "The `file` of a client certificate for etcd.")
	flags.StringVar(&o.etcd.KeyFile, "etcd-key", "", "The `file` of that certificate's key.")
	flags.StringSliceVar(&o.care, "etcd-care", nil,
		"What to do unattended: Defragment, RemoveStaleMembers or RecoverSpace. It needs --etcd-cert.")
	flags.StringVar(&o.snapshotDir, "snapshot-dir", protocol.SnapshotFolder,
		"The folder in which to save a snapshot before anything is removed or compacted.")
	flags.StringVar(&o.rebootSocket, "reboot-socket", protocol.RebootSocket,
		"The Unix socket on which to serve "+protocol.RebootUnitName+".")
	flags.IntVar(&o.rebootUID, "reboot-uid", 0, "The only user who is served there. The default is root.")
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
	restConfig, err := o.restConfig()
	if err != nil {
		return err
	}
	servers, err := newAPIServers(restConfig, o.namespace, o.node)
	if err != nil {
		return err
	}
	checks, err := monitor.New(o.node, types.UID(o.podUID), o.etcd, servers.config)
	if err != nil {
		return err
	}
	certificates := &certificates{dir: o.stateDir}
	trusted := newReporter(servers, o.reportsMap, protocol.CertificatesKey(types.UID(o.podUID)), io.Discard)
	bundle, err := certificates.rotate(time.Now())
	if err != nil {
		return err
	}
	trusted.set(bundle)

	reports := newReporter(servers, o.reportsMap, o.node, os.Stdout)
	pings := newPinger(o.node, newReporter(servers, o.reportsMap, protocol.PingsKey(o.node), io.Discard))
	guard := config.Guard{Name: o.guard, Namespace: o.namespace, Agent: &config.Agent{}}
	hook := newWebhook(guard, servers, checks, pings)
	checks.Changed = func(config protocol.Config, report protocol.Report) {
		servers.prefer(config, report)
		reports.set(kube.JSON(report))
		hook.follow(config, report)
	}
	locks := servers.turnClient(guard)
	careTasks, err := o.careTasks(ctx, checks, servers, locks)
	if err != nil {
		return err
	}
	configure := func(text string) {
		config := protocol.Decode[protocol.Config](text)
		checks.Configure(ctx, config)
		if config == nil { // This node is no member, or not yet.
			reports.set("")
			pings.reporter.set("")
		}
	}
	if o.configDir != "" {
		text, _ := os.ReadFile(filepath.Join(o.configDir, o.node)) // Without it, the agent waits.
		configure(string(text))
	}

	running, ctx := errgroup.WithContext(ctx)
	start := func(task func()) { running.Go(func() error { task(); return nil }) }
	start(func() {
		kube.FollowConfigMap(ctx, servers.configMaps, o.configMap, func(c *corev1.ConfigMap) {
			hook.configs.Store(c)
			configure(c.Data[o.node])
		})
	})
	start(func() {
		kube.FollowConfigMap(ctx, servers.configMaps, o.reportsMap, func(c *corev1.ConfigMap) {
			for _, r := range []*reporter{trusted, reports, pings.reporter} {
				r.resendUnless(c.Data[r.key])
			}
			hook.reports.Store(c)
			pings.receive(checks.CurrentConfig().Members, c.Data)
		})
	})
	start(func() { trusted.run(ctx) })
	running.Go(func() error { return certificates.keepRotating(ctx, trusted.set) })
	running.Go(func() error { return o.etcd.AwaitRenewal(ctx) })
	// In an upgrade the new agent starts beside the old one. Only the one that has the port speaks for the node.
	listener := awaitPort(ctx, o.listen)
	if listener == nil {
		return running.Wait()
	}
	start(func() { reports.run(ctx) })
	start(func() { pings.reporter.run(ctx) })
	start(func() { pings.answer(ctx, checks.CheckNowWithVoters) })
	start(func() { hook.keepTesting(ctx) })
	start(func() { hook.keepJudgingDrain(ctx) })
	for _, task := range careTasks {
		start(func() { task(ctx) })
	}
	bareReboots := &reboots{node: o.node, locks: locks, report: checks.SetRebootUnit}
	running.Go(func() error { return bareReboots.run(ctx, o.rebootSocket, o.rebootUID) })
	if o.fleetLock != "" {
		running.Go(func() error { return fleetLock{node: o.node, locks: locks}.run(ctx, o.fleetLock) })
	}
	handler := healthHandler(checks.Failures)
	handler.Handle("POST "+protocol.WebhookPath, hook)
	running.Go(func() error { return serve(ctx, certificates.secure(listener), handler) })
	return running.Wait()
}
