package kube

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
	configclient "github.com/openshift/client-go/config/clientset/versioned"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func TestOnlyTheAPIServerCanSayThatAnAPIIsAbsent(t *testing.T) {
	groups := func(groupVersion string) string {
		return `{"kind": "APIGroupList", "apiVersion": "v1", "groups": [{"versions": [{"groupVersion": "` + groupVersion + `"}]}]}`
	}
	const resources = `{"kind": "APIResourceList", "apiVersion": "v1", "resources": [{"name": "infrastructures"}]}`
	for name, test := range map[string]struct {
		answers   map[string]string // Any other path gets a 404.
		known     bool
		resources int
	}{
		"OpenShift":                         {map[string]string{"/apis/config.openshift.io/v1": resources}, true, 1},
		"plain Kubernetes":                  {map[string]string{"/apis": groups("apps/v1")}, true, 0},
		"a proxy that has lost its backend": {nil, false, 0},
		"a proxy that hides one API":        {map[string]string{"/apis": groups("config.openshift.io/v1")}, false, 0},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				answer, found := test.answers[r.URL.Path]
				if !found {
					http.NotFound(w, r)
					return
				}
				w.Header().Set("Content-Type", "application/json")
				_, _ = io.WriteString(w, answer)
			}))
			defer server.Close()
			client := configclient.NewForConfigOrDie(&rest.Config{Host: server.URL})
			served, err := ServedResources(t.Context(), client.Discovery().RESTClient(), configv1.GroupVersion)
			require.Equal(t, test.known, err == nil, "the error is %v", err)
			require.Len(t, served, test.resources)
		})
	}
}
