package infrastructure

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

func TestOnlyTheAPIServersOwn404MeansThatTheCRDIsGone(t *testing.T) {
	fetch := func(contentType, body string) error {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			w.WriteHeader(http.StatusNotFound)
			_, _ = w.Write([]byte(body))
		}))
		defer server.Close()
		_, err := Fetch(t.Context(), dynamic.NewForConfigOrDie(&rest.Config{Host: server.URL}), "racks.example.com", "blue", "rack")
		return err
	}
	const status = `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "NotFound", "code": 404, "details": {%s}}`
	require.NoError(t, fetch("application/json", fmt.Sprintf(status, `"name": "racks.example.com"`)))
	require.Error(t, fetch("application/json", fmt.Sprintf(status, "")), "this is the answer for a path that is not served")
	require.Error(t, fetch("text/plain", "404 page not found"))
}
