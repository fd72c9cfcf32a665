// Package manifests renders the installs of the operator and the cloud controller manager,
// and the static pod of a virtual IP.
package manifests

import (
	"bytes"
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

const name = "planeguard"

// Options vary the install.
type Options struct {
	// Image is the operator's image.
	Image string
	// GuardNamespaces confines the guards' rights. Empty means every namespace.
	GuardNamespaces []string
	// PoolNamespaces confines the pools' rights to these and the operator's own. Empty means every namespace,
	// unless the guards are confined.
	PoolNamespaces []string
	// GuestNamespaces confines the guests' rights. Empty means every namespace, or none if anything else is confined.
	GuestNamespaces []string
}

func (o Options) validate() error {
	errs := []error{validateImage(o.Image)}
	for _, namespace := range o.GuardNamespaces {
		errs = append(errs, validateDNSLabel("--guard-namespaces", namespace))
	}
	for _, namespace := range o.PoolNamespaces {
		errs = append(errs, validateDNSLabel("--pool-namespaces", namespace))
	}
	for _, namespace := range o.GuestNamespaces {
		errs = append(errs, validateDNSLabel("--guest-namespaces", namespace))
	}
	return errors.Join(errs...)
}

func validateImage(image string) error {
	if image == "" {
		return errors.New("--image is required")
	}
	if _, err := reference.ParseNormalizedNamed(image); err != nil {
		return fmt.Errorf("--image %q: %w", image, err)
	}
	return nil
}

func validateDNSLabel(flag, value string) error {
	if problems := validation.IsDNS1123Label(value); len(problems) > 0 {
		return fmt.Errorf("%s %q: %s", flag, value, strings.Join(problems, "; "))
	}
	return nil
}

// WriteCRDs writes the CRDs as a YAML stream.
func WriteCRDs(out io.Writer) error {
	files, err := fs.Glob(bindata.FS, "crds/*.yaml")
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

// Write writes the whole install as a YAML stream, or nothing if the options are bad.
func Write(out io.Writer, options Options) error {
	if err := options.validate(); err != nil {
		return err
	}
	deployment := bindata.MustDecode[appsv1.Deployment]("install/deployment.yaml")
	deployment.ObjectMeta = meta(Namespace, deployment.Name)
	deployment.Spec.Template.Spec.Containers[0].Image = options.Image

	namespace := &corev1.Namespace{ObjectMeta: meta("", Namespace)}
	// For the agents of virtual IP pools. The operator itself meets the restricted level.
	namespace.Labels["pod-security.kubernetes.io/enforce"] = "privileged"
	objects := []runtime.Object{namespace, &corev1.ServiceAccount{ObjectMeta: meta(Namespace, name)}}
	objects = append(append(objects, rbac(options)...), deployment)

	if err := WriteCRDs(out); err != nil {
		return err
	}
	return writeObjects(out, objects)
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
	return metav1.ObjectMeta{Namespace: namespace, Name: objectName, Labels: map[string]string{"app.kubernetes.io/name": name}}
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
	// An aggregated role's rules are the control plane's to write.
	if fields["rules"] == nil {
		delete(fields, "rules")
	}
	return yaml.Marshal(fields)
}
