package guestclient

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/planeguard/planeguard/internal/kube"
)

// serve returns the URL of a plain HTTP server that gives every request the same answer.
func serve(t *testing.T, code int, contentType string, body []byte) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(code)
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func connect(t *testing.T, url string) *Connection {
	c, err := Connect(&rest.Config{Host: url})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func TestAnAPIServers404CanBeToldFromAProxys(t *testing.T) {
	notFound := encoded(t, &apierrors.NewNotFound(corev1.Resource("nodes"), "a").ErrStatus)
	for url, want := range map[string]bool{
		serve(t, http.StatusNotFound, runtime.ContentTypeProtobuf, notFound): true,
		serve(t, http.StatusNotFound, "text/html", []byte("<h1>404</h1>")):   false,
	} {
		c := connect(t, url)
		_, leaseErr := c.CoordinationV1().Leases("b").Get(t.Context(), "a", metav1.GetOptions{})
		_, nodeErr := c.CoreV1().Nodes().Get(t.Context(), "a", metav1.GetOptions{})
		for _, err := range []error{leaseErr, nodeErr, c.CoreV1().Nodes().Delete(t.Context(), "a", metav1.DeleteOptions{})} {
			require.Equal(t, want, kube.IsNotFound(err, "a"), "%v", err)
		}
	}
}

func TestAFailedProbeIsDescribedByItsCauseInOurOwnWords(t *testing.T) {
	const protobuf, secret = runtime.ContentTypeProtobuf, "swordfish"
	status := func(err *apierrors.StatusError) string {
		return serve(t, int(err.ErrStatus.Code), protobuf, encoded(t, &err.ErrStatus))
	}
	// The first field of this list is an item whose own bytes are not protobuf.
	garbled, err := (&runtime.Unknown{Raw: []byte("\x12\x09" + secret)}).Marshal()
	require.NoError(t, err)
	selfSigned := httptest.NewTLSServer(http.NotFoundHandler())
	defer selfSigned.Close()
	for _, test := range []struct{ url, reason, words string }{
		{status(apierrors.NewUnauthorized(secret)), "Unauthorized", "credentials"},
		{status(apierrors.NewForbidden(corev1.Resource(secret), secret, nil)), "Forbidden", "may not list Nodes"},
		{status(apierrors.NewServiceUnavailable(secret)), "BadAnswer", "HTTP 503"},
		{serve(t, http.StatusNotFound, "text/plain", []byte(secret)), "BadAnswer", "HTTP 404"},
		{serve(t, http.StatusOK, protobuf, append([]byte("k8s\x00"), garbled...)), "BadAnswer", "not a list of Nodes"},
		{strings.Replace(serve(t, http.StatusOK, "text/plain", nil), "http:", "https:", 1), "NoAnswer", "TLS"},
		{selfSigned.URL, "Untrusted", "certificate"},
	} {
		reason, clause := Describe(connect(t, test.url).Probe(t.Context()))
		assert.EqualValues(t, test.reason, reason, clause)
		assert.Contains(t, clause, test.words)
		assert.NotContains(t, clause, secret)
	}
}
