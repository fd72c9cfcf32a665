package check

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// print writes a manifest. Text from the cluster goes into its comments as one line each, and so stays a comment.
func (a *assessment) print(out io.Writer) error {
	page := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(page, "# Layout: %s\n", a.layout)
	if len(a.members) > 0 {
		fmt.Fprintln(page, "#\n# MEMBER\tOPERANDS")
	}
	for _, node := range a.members {
		fmt.Fprintf(page, "# %s\t%s\n", message.Clip(node.Name), strings.Join(a.operands[node.Name], ", "))
	}
	section := func(title string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(page, "#\n# %s:\n", title)
		}
		for _, line := range lines {
			fmt.Fprintf(page, "# - %s\n", message.Clip(line))
		}
	}
	section("Left to you", a.problems)
	section("Notes", a.notes)
	if err := page.Flush(); err != nil || a.guard == nil {
		return err
	}
	manifest, err := a.manifest()
	if err == nil {
		_, err = out.Write(manifest)
	}
	return err
}

// manifest has the whole of an existing spec, because applying it would otherwise take the rest away.
func (a *assessment) manifest() ([]byte, error) {
	var spec v1alpha1.PlaneGuardSpec
	if a.planeGuard != nil {
		spec = *a.planeGuard.Spec.DeepCopy()
	}
	if i := a.presetIndex(); i >= 0 {
		spec.Guards[i] = *a.guard
	} else {
		spec.Guards = append(spec.Guards, *a.guard)
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&spec)
	if err != nil {
		return nil, err
	}
	for name, value := range fields {
		if value == nil || value == "" { // OpenShift's part of the spec omits no empty field.
			delete(fields, name)
		}
	}
	return yaml.Marshal(struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     map[string]any    `json:"spec"`
	}{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "PlaneGuard"},
		Metadata: metav1.ObjectMeta{Name: v1alpha1.PlaneGuardName}, Spec: fields,
	})
}
