// Package manifests renders the installs of the operator and the cloud controller manager,
// and the static pod of a virtual IP.
package manifests

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/distribution/reference"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/bindata"
)

// Namespace is where the operator is installed.
const Namespace = "planeguard-system"

const (
	name        = "planeguard"
	crdAssets   = "crds/*.yaml"
	alertsAsset = "install/alerts.yaml"
)

// Options are the flags of the manifests command.
type Options struct {
	Image    string
	OnlyCRDs bool
	// Each of these has the values of one flag, and each value may list several names with commas.
	GuardNamespaces, PoolNamespaces, GuestNamespaces []string
}

// Write writes the whole install as a YAML stream, or nothing if the options are bad.
func Write(out io.Writer, options Options) error {
	if options.OnlyCRDs {
		return writeAssets(out, crdAssets)
	}
	guards, guardsErr := parseNamespaces("--guard-namespaces", options.GuardNamespaces)
	pools, poolsErr := parseNamespaces("--pool-namespaces", options.PoolNamespaces)
	guests, guestsErr := parseNamespaces("--guest-namespaces", options.GuestNamespaces)
	if err := errors.Join(validateImage(options.Image), guardsErr, poolsErr, guestsErr); err != nil {
		return err
	}
	deployment := bindata.MustDecode[appsv1.Deployment]("install/deployment.yaml")
	deployment.ObjectMeta = meta(Namespace, deployment.Name)
	deployment.Spec.Template.Spec.Containers[0].Image = options.Image

	namespace := &corev1.Namespace{ObjectMeta: meta("", Namespace)}
	// The agents of virtual IP pools need this. The operator itself meets the restricted level.
	namespace.Labels["pod-security.kubernetes.io/enforce"] = "privileged"
	objects := append([]runtime.Object{namespace}, operatorRBAC(guards, pools, guests)...)

	if err := writeAssets(out, crdAssets); err != nil {
		return err
	}
	return writeObjects(out, append(objects, deployment))
}

// WriteAlerts writes a Prometheus rule file, or the same rules as a PrometheusRule.
func WriteAlerts(out io.Writer, asResource bool) error {
	if !asResource {
		return writeAssets(out, alertsAsset)
	}
	data, err := yaml.Marshal(struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     *json.RawMessage  `json:"spec"`
	}{
		TypeMeta: metav1.TypeMeta{APIVersion: "monitoring.coreos.com/v1", Kind: "PrometheusRule"},
		Metadata: meta(Namespace, name),
		Spec:     bindata.MustDecode[json.RawMessage](alertsAsset),
	})
	if err == nil {
		_, err = out.Write(data)
	}
	return err
}

// parseNamespaces refuses an empty name, which an unset shell variable gives, because an empty list means every
// namespace.
func parseNamespaces(flag string, values []string) (namespaces []string, err error) {
	for _, value := range values {
		for item := range strings.SplitSeq(value, ",") {
			namespace := strings.Trim(strings.TrimSpace(item), `"`)
			if namespace == "" {
				return nil, fmt.Errorf("%s has an empty name in %q: name each namespace, as in a,b", flag, value)
			}
			if len(strings.Fields(namespace)) > 1 {
				return nil, fmt.Errorf("%s %q: separate namespaces with commas", flag, value)
			}
			if err := validateDNSLabel(flag, namespace); err != nil {
				return nil, err
			}
			namespaces = append(namespaces, namespace)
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

// writeAssets writes the embedded files that match the pattern.
func writeAssets(out io.Writer, pattern string) error {
	files, err := fs.Glob(bindata.FS, pattern)
	if err != nil {
		return err
	}
	for _, file := range files {
		data, err := bindata.FS.ReadFile(file)
		if err != nil {
			return err
		}
		if _, err := out.Write(data); err != nil {
			return err
		}
	}
	return nil
}

func writeObjects(out io.Writer, objects []runtime.Object) error {
	var stream bytes.Buffer
	for _, object := range objects {
		document, err := toYAML(object)
		if err != nil {
			return err
		}
		stream.WriteString("---\n")
		stream.Write(document)
	}
	_, err := stream.WriteTo(out)
	return err
}

func meta(namespace, objectName string) metav1.ObjectMeta {
	labels := map[string]string{"app.kubernetes.io/name": name}
	return metav1.ObjectMeta{Namespace: namespace, Name: objectName, Labels: labels}
}

func toYAML(object runtime.Object) ([]byte, error) {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	if err != nil {
		return nil, err
	}
	object.GetObjectKind().SetGroupVersionKind(kinds[0])
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	delete(fields, "status")
	// The control plane writes the rules of an aggregated role, so applying the manifest must not clear them.
	if fields["rules"] == nil {
		delete(fields, "rules")
	}
	return yaml.Marshal(fields)
}
