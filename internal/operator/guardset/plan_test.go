package guardset

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

func TestListedGuardsThroughASeriesOfEdits(t *testing.T) {
	var listed []v1alpha1.GuardStatus
	for _, edit := range []struct{ story, spec, want string }{
		{"two guards", "x/a x/b", "x/a[] x/b[]"},
		{"a is renamed, and waits for its successor alone", "x/c x/b", "x/c[] x/b[] x/a[c]"},
		{"another sync changes nothing", "x/c x/b", "x/c[] x/b[] x/a[c]"},
		{"the successor is renamed in turn", "x/d x/b", "x/d[] x/b[] x/c[d] x/a[d]"},
		{"the edit is undone", "x/a x/b", "x/a[] x/b[] x/d[a] x/c[a]"},
		{"b moves to another namespace", "x/a y/b", "x/a[] y/b[] x/b[b] x/d[a b] x/c[a b]"},
		{"with nothing left, nothing is waited for", "", "x/a[] y/b[] x/b[] x/d[] x/c[]"},
	} {
		var wanted []guardID
		for id := range strings.FieldsSeq(edit.spec) {
			namespace, name, _ := strings.Cut(id, "/")
			wanted = append(wanted, guardID{Namespace: namespace, Name: name})
		}
		listed = followSpec(listed, wanted)
		var got []string
		for _, entry := range listed {
			got = append(got, fmt.Sprintf("%s%v", idOf(entry), entry.Successors))
		}
		require.Equal(t, edit.want, strings.Join(got, " "), edit.story)
	}
}
