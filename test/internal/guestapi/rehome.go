package guestapi

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// rehome moves the ConfigMap in a request's body to the namespace. Any other body goes on as it is.
func rehome(r *http.Request, namespace string) {
	body, _ := io.ReadAll(r.Body) // The real server refuses what is cut short.
	object, _ := runtime.Decode(scheme.Codecs.UniversalDeserializer(), body)
	if configMap, ok := object.(*corev1.ConfigMap); ok {
		configMap.Namespace = namespace
		body, _ = json.Marshal(configMap) // No field can fail to encode.
		r.Header.Set("Content-Type", runtime.ContentTypeJSON)
	}
	r.Body, r.ContentLength, r.GetBody = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
}
