// Package manifests has the commands that print what is installed.
//
// manifests.go is planeguard manifests and its subcommands,
// with pod.go for the flags that change a Deployment's pods, rbac.go for the accounts and roles, policies.go for the
// admission policies, monitoring.go for Prometheus and Grafana, and systemd.go for the members' unit.
// staticvip.go is planeguard vip-manifest.
package manifests

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/bindata"
	"github.com/planeguard/planeguard/internal/cli/cloudflags"
	"github.com/planeguard/planeguard/internal/kube"
)

// Namespace is where the operator is installed.
const Namespace = "planeguard-system"

const name = "planeguard"

// options are the flags of planeguard manifests and its subcommands.
type options struct {
	podOptions
	hostNamespace                   string
	onlyCRDs, loadBalancer, anyNode bool
	// Each of these has the values of one flag, and each value may list several names with commas.
	guardNamespaces, poolNamespaces, guestNamespaces []string
}

// NewCommand returns planeguard manifests.
func NewCommand() *cobra.Command {
	var o options
	command := printCommand("manifests", "Print the objects that install the operator", o.install)
	command.Example = "  planeguard manifests --image example.com/planeguard:v1 | kubectl apply --server-side -f -"
	command.Args = func(command *cobra.Command, args []string) error {
		if len(args) > 0 && len(o.guardNamespaces)+len(o.poolNamespaces)+len(o.guestNamespaces) > 0 {
			return fmt.Errorf("unexpected argument %q: separate namespaces with commas, and no spaces", args[0])
		}
		return cobra.NoArgs(command, args)
	}
	flags := command.Flags()
	o.addFlags(flags)
	// These are not StringSlice flags, which drop an empty value and every line after the first.
	flags.StringArrayVar(&o.guardNamespaces, "guard-namespaces", nil,
		"Grant the right to run guards only in the namespaces `A,B`, which must exist. The default is all.")
	flags.StringArrayVar(&o.poolNamespaces, "pool-namespaces", nil,
		"Grant the right to run the agents of pools only in the operator's namespace, where new ones run, and in "+
			"`A,B`, which must exist. The default is all, or only the operator's with --guard-namespaces.")
	flags.StringArrayVar(&o.guestNamespaces, "guest-namespaces", nil,
		"Grant the right to manage guests, and so to read Secrets by name, only in the namespaces `A,B`, which must "+
			"exist. The default is all, or none with --guard-namespaces or --pool-namespaces.")
	flags.BoolVar(&o.anyNode, "any-node", false,
		"Let the operator run on workers, for a cluster whose control plane is on no Node, as with k0s.")
	flags.BoolVar(&o.onlyCRDs, "crds", false, "Print only the CRDs, which needs no --image.")

	manager := printCommand("cloud-controller-manager --image REF [-- FLAG...]",
		"Print the cloud controller manager's install, for a guest cluster", o.cloudManager)
	manager.Long = "Print the cloud controller manager's install for a guest. Flags after -- are checked and passed on."
	manager.Example = "  planeguard manifests cloud-controller-manager --image REF -- --node-cleanup-dry-run"
	manager.Args = cobra.ArbitraryArgs
	o.addFlags(manager.Flags())

	host := printCommand("cloud-host --namespace NAMESPACE",
		"Print an account for the cloud controller manager, for the host cluster", o.cloudHost)
	host.Flags().StringVar(&o.hostNamespace, "namespace", "",
		"The existing namespace of the guest's machines. Required.")
	host.Flags().BoolVar(&o.loadBalancer, "load-balancer", false,
		"Let the account write Services for the guest, within an admission policy. Otherwise it is read-only.")

	command.AddCommand(append(monitoringCommands(), systemdCommand())...)
	command.AddCommand(manager, host, printCommand("guest-account",
		"Print the account that a GuestCluster's kubeconfig needs, for the guest cluster", guestAccount))
	return command
}

// printCommand returns a command that prints what render returns, or nothing if render fails.
func printCommand(use, description string, render func(*cobra.Command) ([]byte, error)) *cobra.Command {
	run := func(command *cobra.Command, _ []string) error {
		data, err := render(command)
		if err == nil {
			_, err = command.OutOrStdout().Write(data)
		}
		return err
	}
	return &cobra.Command{Use: use, Short: description, Args: cobra.NoArgs, RunE: run}
}

func (o *options) install(*cobra.Command) ([]byte, error) {
	if o.onlyCRDs {
		return crds(), nil
	}
	guards, guardsErr := parseNamespaces("--guard-namespaces", o.guardNamespaces)
	pools, poolsErr := parseNamespaces("--pool-namespaces", o.poolNamespaces)
	guests, guestsErr := parseNamespaces("--guest-namespaces", o.guestNamespaces)
	deployment := Deployment()
	pod := &deployment.Spec.Template.Spec
	if err := errors.Join(o.applyTo(pod), guardsErr, poolsErr, guestsErr); err != nil {
		return nil, err
	}
	if o.anyNode {
		pod.Affinity = nil
	}
	for _, secret := range pod.ImagePullSecrets {
		pod.Containers[0].Args = append(pod.Containers[0].Args, "--image-pull-secrets="+secret.Name)
	}
	namespace := bindata.MustDecode[corev1.Namespace]("install/namespace.yaml")
	// A policy is applied before the role that it limits.
	objects := slices.Concat([]runtime.Object{namespace}, operatorPolicies(), operatorRBAC(guards, pools, guests))
	stream, err := toStream(append(objects, deployment))
	return append(crds(), stream...), err
}

// Deployment returns the operator's, with no image.
func Deployment() *appsv1.Deployment {
	deployment := bindata.MustDecode[appsv1.Deployment]("install/deployment.yaml")
	deployment.ObjectMeta = meta(Namespace, deployment.Name)
	return deployment
}

func crds() (stream []byte) {
	files, _ := fs.Glob(bindata.FS, "crds/*.yaml") // Only a malformed pattern fails.
	for _, file := range files {
		data, _ := bindata.FS.ReadFile(file) // An embedded file that exists can be read.
		stream = append(stream, data...)
	}
	return stream
}

func (o *options) cloudManager(command *cobra.Command) ([]byte, error) {
	args := command.Flags().Args()
	if len(args) > 0 && command.ArgsLenAtDash() != 0 {
		return nil, errors.New("only flags for the cloud controller manager may follow, after --")
	}
	deployment := bindata.MustDecode[appsv1.Deployment]("install/cloud-controller-manager.yaml")
	deployment.ObjectMeta = meta(metav1.NamespaceSystem, kube.CloudManagerAccount)
	if err := o.applyTo(&deployment.Spec.Template.Spec); err != nil {
		return nil, err
	}
	container := &deployment.Spec.Template.Spec.Containers[0]
	container.Args = append(container.Args, args...)
	if err := cloudflags.Check(container.Args); err != nil {
		return nil, fmt.Errorf("in the cloud controller manager's flags, after --: %w", err)
	}
	return toStream(append(cloudRBAC(), deployment))
}

func (o *options) cloudHost(*cobra.Command) ([]byte, error) {
	if o.hostNamespace == "" {
		return nil, errors.New("--namespace is required: name the namespace of the guest's machines")
	} else if err := validateDNSLabel("--namespace", o.hostNamespace); err != nil {
		return nil, err
	}
	return toStream(hostRBAC(o.hostNamespace, o.loadBalancer))
}

func guestAccount(*cobra.Command) ([]byte, error) { return toStream(guestRBAC()) }

// splitLists returns the items of a repeated flag, without spaces or the double quotes that CSV allows around them.
func splitLists(values []string) (items []string) {
	for _, value := range values {
		for item := range strings.SplitSeq(value, ",") {
			items = append(items, strings.Trim(strings.TrimSpace(item), `"`))
		}
	}
	return items
}

// parseNamespaces refuses an empty name, which an unset shell variable gives, because an empty list means every
// namespace.
func parseNamespaces(flag string, values []string) ([]string, error) {
	namespaces := splitLists(values)
	for _, namespace := range namespaces {
		if namespace == "" {
			return nil, fmt.Errorf("%s has an empty name in %q: name each namespace, as in a,b", flag, values)
		} else if len(strings.Fields(namespace)) > 1 {
			return nil, fmt.Errorf("%s %q: separate namespaces with commas", flag, namespace)
		} else if err := validateDNSLabel(flag, namespace); err != nil {
			return nil, err
		}
	}
	return namespaces, nil
}

func validateImage(image string) error {
	if strings.TrimSpace(image) == "" {
		return errors.New("--image is required: name the planeguard image, such as example.com/planeguard:v1")
	}
	if _, err := reference.ParseNormalizedNamed(image); err != nil {
		return fmt.Errorf("--image %q: %w; it should look like example.com/planeguard:v1", image, err)
	}
	return nil
}

func validateDNSLabel(flag, value string) error {
	if problems := validation.IsDNS1123Label(value); len(problems) > 0 {
		return fmt.Errorf("%s %q: %s", flag, value, strings.Join(problems, "; "))
	}
	return nil
}

// Labels returns those of every object that is printed, but for the CRDs.
func Labels() map[string]string { return map[string]string{"app.kubernetes.io/name": name} }

// InstalledNames returns the names of the Deployment, policies, roles and bindings, whichever flags installed them.
func InstalledNames() []string {
	objects := append(slices.Concat(operatorPolicies(), operatorRBAC(nil, nil, nil)), Deployment())
	return kube.Map(objects, func(object runtime.Object) string { return object.(metav1.Object).GetName() })
}

func meta(namespace, objectName string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: objectName, Labels: Labels()}
}

func toStream(objects []runtime.Object) (stream []byte, _ error) {
	for _, object := range objects {
		document, err := toYAML(object)
		if err != nil {
			return nil, err
		}
		stream = fmt.Appendf(stream, "---\n%s", document)
	}
	return stream, nil
}

func toYAML(object runtime.Object) ([]byte, error) {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	utilruntime.Must(err) // Every object here is of a built-in type.
	object.GetObjectKind().SetGroupVersionKind(kinds[0])
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	utilruntime.Must(err)
	delete(fields, "status")
	// The control plane writes the rules of an aggregated role, so applying the manifest must not clear them.
	if fields["rules"] == nil {
		delete(fields, "rules")
	}
	return yaml.Marshal(fields)
}
