package kube

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func TestOnlyTheAPIServersWordOnThisObjectMeansThatItIsAbsent(t *testing.T) {
	const status = `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"NotFound","code":404,"details":{"name":%q}}`
	for name, test := range map[string]struct {
		contentType, body string
		absent            bool
	}{
		"the API server names the object": {"application/json", fmt.Sprintf(status, "m1"), true},
		"it names another":                {"application/json", fmt.Sprintf(status, "m2"), false},
		"it does not serve the path":      {"application/json", fmt.Sprintf(status, ""), false},
		"a proxy answers in text":         {"text/plain", "404 page not found", false},
		"a proxy answers in HTML":         {"text/html", "<h1>Not Found</h1>", false},
		"a proxy answers in JSON":         {"application/json", `{"message":"no route"}`, false},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", test.contentType)
				w.WriteHeader(http.StatusNotFound)
				_, _ = io.WriteString(w, test.body)
			}))
			defer server.Close()
			client := kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})

			node, err := Get(t.Context(), client.CoreV1().Nodes().Get, "m1")
			require.Nil(t, node)
			require.Equal(t, test.absent, err == nil, "the error is %v", err)
		})
	}
}
