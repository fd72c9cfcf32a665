// Package infrastructure finds, watches and reads objects of any kind that meets Cluster API's contract.
package infrastructure

import (
	"cmp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/version"
	netutils "k8s.io/utils/net"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// contractLabels mark a CRD, newest contract first. The value lists the CRD's versions that meet it, joined by "_".
var contractLabels = []string{"cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"}

// Report is what an object says of itself, in either contract. Its texts are safe to show.
type Report struct {
	Provisioned bool
	// Endpoint is nil if the object has none that is whole and well formed.
	Endpoint                      *v1alpha1.APIEndpoint
	FailureReason, FailureMessage string
	// NotReady is the reason and message of a Ready condition that is not True. It is empty if there is none.
	NotReady string
}

// Read takes a field of the wrong type for a missing one.
func Read(object *unstructured.Unstructured) Report {
	provisioned, found, _ := unstructured.NestedBool(object.Object, "status", "initialization", "provisioned")
	if !found {
		provisioned, _, _ = unstructured.NestedBool(object.Object, "status", "ready")
	}
	failure := func(name string) string {
		// v1beta2 kinds keep the old fields under deprecated.
		return cmp.Or(text(object.Object, "status", name), text(object.Object, "status", "deprecated", "v1beta1", name))
	}
	r := Report{Provisioned: provisioned}
	r.FailureReason, r.FailureMessage = failure("failureReason"), failure("failureMessage")

	host := text(object.Object, "spec", "controlPlaneEndpoint", "host")
	port, _, _ := unstructured.NestedInt64(object.Object, "spec", "controlPlaneEndpoint", "port")
	isName := len(validation.IsDNS1123Subdomain(strings.TrimSuffix(strings.ToLower(host), "."))) == 0
	wellFormed := isName || netutils.ParseIPSloppy(host) != nil
	if wellFormed && len(host) <= validation.DNS1123SubdomainMaxLength && port >= 1 && port <= 65535 {
		r.Endpoint = &v1alpha1.APIEndpoint{Host: host, Port: int32(port)}
	}

	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, item := range conditions {
		if c, isMap := item.(map[string]any); isMap && c["type"] == "Ready" && c["status"] != "True" {
			r.NotReady = text(c, "reason") + " " + text(c, "message")
		}
	}
	return r
}

func text(fields map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(fields, path...)
	return message.Clip(value)
}

// definition is a CRD without its schemas, which are nearly all of it.
type definition struct {
	apiextensionsv1.CustomResourceDefinition
	// served has the names of the served versions, highest first.
	served []string
}

func definitionOf(object *unstructured.Unstructured) (*definition, error) {
	var d definition
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &d.CustomResourceDefinition)
	for _, v := range d.Spec.Versions {
		if v.Served {
			d.served = append(d.served, v.Name)
		}
	}
	slices.SortFunc(d.served, func(a, b string) int { return version.CompareKubeAwareVersionStrings(b, a) })
	d.Annotations, d.ManagedFields, d.Spec.Versions = nil, nil, nil
	return &d, err
}

// contractVersion returns the highest served version of the newest contract, or "".
func (d *definition) contractVersion() string {
	for _, label := range contractLabels {
		for _, name := range d.served {
			if slices.Contains(strings.Split(d.Labels[label], "_"), name) {
				return name
			}
		}
	}
	return ""
}

func (d *definition) resource(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: d.Spec.Group, Version: version, Resource: d.Spec.Names.Plural}
}
