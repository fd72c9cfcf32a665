package guestclient

import (
	"encoding/binary"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

func guestThatSays(t *testing.T, contentType string, answer func(*http.Request) []byte) *Connection {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(answer(r)) // The client may have had enough.
	}))
	t.Cleanup(server.Close)
	c, err := Connect(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	return c
}

func encoded(t *testing.T, object runtime.Object) []byte {
	data, err := runtime.Encode(scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion), object)
	require.NoError(t, err)
	return data
}

func named(name string) corev1.Node { return corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}} }

func TestEachNodeFollowsPagesUntilANodeIsTooLarge(t *testing.T) {
	pages := map[string]*corev1.NodeList{
		"":     {ListMeta: metav1.ListMeta{Continue: "more"}, Items: []corev1.Node{named("a"), named("b")}},
		"more": {ListMeta: metav1.ListMeta{ResourceVersion: "7"}, Items: []corev1.Node{named("c")}},
	}
	c := guestThatSays(t, runtime.ContentTypeProtobuf, func(r *http.Request) []byte { return encoded(t, pages[r.FormValue("continue")]) })
	var names []string
	version, err := c.EachNode(t.Context(), func(node *corev1.Node) { names = append(names, node.Name) })
	require.NoError(t, err)
	require.Equal(t, "7", version)
	require.Equal(t, []string{"a", "b", "c"}, names)

	pages["more"].Items[0].Name = strings.Repeat("c", maxObject)
	_, err = c.EachNode(t.Context(), func(*corev1.Node) {})
	require.ErrorIs(t, err, errObjectTooLarge)
}

func TestAListIsNotDecodedWhereAnObjectIsDue(t *testing.T) {
	c := guestThatSays(t, runtime.ContentTypeProtobuf, func(*http.Request) []byte { return encoded(t, &corev1.PodList{Items: make([]corev1.Pod, 3)}) })
	_, err := c.CoreV1().Nodes().Get(t.Context(), "a", metav1.GetOptions{})
	require.ErrorContains(t, err, `no kind "PodList" is registered`)
	_, err = c.CoordinationV1().Leases("a").Get(t.Context(), "a", metav1.GetOptions{})
	require.ErrorContains(t, err, `no kind "PodList" is registered`)
}

func TestAWatchEndsAtAnEventThatIsTooLarge(t *testing.T) {
	var stream []byte
	for _, name := range []string{"a", "b", strings.Repeat("c", maxObject)} {
		event, err := (&metav1.WatchEvent{Type: string(watch.Added), Object: runtime.RawExtension{Raw: encoded(t, new(named(name)))}}).Marshal()
		require.NoError(t, err)
		stream = append(binary.BigEndian.AppendUint32(stream, uint32(len(event))), event...)
	}
	answer := func(*http.Request) []byte { return stream }
	events, err := guestThatSays(t, runtime.ContentTypeProtobuf+";stream=watch", answer).CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	var seen []watch.EventType
	for event := range events.ResultChan() {
		seen = append(seen, event.Type)
	}
	require.Equal(t, []watch.EventType{watch.Added, watch.Added, watch.Error}, seen)

	_, err = guestThatSays(t, runtime.ContentTypeJSON, answer).CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{})
	require.ErrorIs(t, err, errNotProtobuf)
}
