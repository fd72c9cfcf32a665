// Package manifests renders the operator's install.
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
}

func (o Options) validate() error {
	var errs []error
	if o.Image == "" {
		errs = append(errs, errors.New("--image is required"))
	} else if _, err := reference.ParseNormalizedNamed(o.Image); err != nil {
		errs = append(errs, fmt.Errorf("--image %q: %w", o.Image, err))
	}
	for _, namespace := range o.GuardNamespaces {
		if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
			errs = append(errs, fmt.Errorf("--guard-namespaces %q: %s", namespace, strings.Join(problems, "; ")))
		}
	}
	return errors.Join(errs...)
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

	objects := []runtime.Object{
		&corev1.Namespace{ObjectMeta: meta("", Namespace)},
		&corev1.ServiceAccount{ObjectMeta: meta(Namespace, name)},
	}
	objects = append(append(objects, rbac(options.GuardNamespaces)...), deployment)

	var stream bytes.Buffer
	if err := WriteCRDs(&stream); err != nil {
		return err
	}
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
	return yaml.Marshal(fields)
}
