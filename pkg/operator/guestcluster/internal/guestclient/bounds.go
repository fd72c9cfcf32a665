package guestclient

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

// These limit what one guest may put in the operator's memory, which the host's guard shares. Decoding can make an
// object sixty times larger, and a list hundreds of times. So objects are small, and no list is decoded whole.
const (
	maxObject    = 512 << 10
	maxPage      = 16 << 20
	maxNodes     = 10_000
	maxNodeBytes = 32 << 20
	// entryBytes is about what a label or a taint costs besides its text.
	entryBytes  = 64
	listTimeout = time.Minute
)

var (
	errObjectTooLarge = errors.New("an object is too large")
	errNotProtobuf    = errors.New("the answer is not in protobuf")
)

// singleObjects decodes only what node cleanup reads. client-go would decode whatever kind an answer claims to be.
var singleObjects = func() runtime.NegotiatedSerializer {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Node{}, &corev1.ConfigMap{}, &corev1.Event{})
	scheme.AddKnownTypes(coordinationv1.SchemeGroupVersion, &coordinationv1.Lease{})
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	metav1.AddToGroupVersion(scheme, coordinationv1.SchemeGroupVersion)
	return serializer.NewCodecFactory(scheme).WithoutConversion()
}()

// bounded keeps a guest from filling the operator's memory with one answer.
type bounded struct{ next http.RoundTripper }

func (b bounded) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	query, succeeded := request.URL.Query(), response.StatusCode == http.StatusOK
	switch {
	case succeeded && query.Get("watch") == "true":
		if !strings.HasPrefix(response.Header.Get("Content-Type"), runtime.ContentTypeProtobuf) {
			return nil, errors.Join(errNotProtobuf, response.Body.Close())
		}
		response.Body = &frames{Closer: response.Body, stream: bufio.NewReader(response.Body)}
	case succeeded && query.Has("limit"):
		response.Body = http.MaxBytesReader(nil, response.Body, maxPage)
	default:
		response.Body = http.MaxBytesReader(nil, response.Body, maxObject)
	}
	return response, nil
}

// frames ends a watch at an event that is too large. Each event has its length in front.
type frames struct {
	io.Closer
	stream *bufio.Reader
	left   int
}

func (f *frames) Read(into []byte) (int, error) {
	if f.left == 0 {
		header, err := f.stream.Peek(4)
		if err != nil {
			return 0, err
		}
		size := binary.BigEndian.Uint32(header)
		if size > maxObject {
			return 0, errObjectTooLarge
		}
		f.left = len(header) + int(size)
	}
	n, err := f.stream.Read(into[:min(len(into), f.left)])
	f.left -= n
	return n, err
}

// Probe asks for something that needs the guest's credentials, rights and storage.
func (c *Connection) Probe(ctx context.Context) error {
	_, err := c.page(ctx, "1", "", func(*corev1.Node) {})
	return err
}

// EachNode lists the guest's Nodes, decoding one at a time, and returns the resource version of the list.
func (c *Connection) EachNode(ctx context.Context, visit func(*corev1.Node)) (string, error) {
	for next := ""; ; {
		list, err := c.page(ctx, "200", next, visit)
		if err != nil || list.Continue == "" {
			return list.ResourceVersion, err
		}
		next = list.Continue
	}
}

func (c *Connection) page(ctx context.Context, limit, next string, visit func(*corev1.Node)) (metav1.ListMeta, error) {
	const metadataField, itemsField = 1, 2 // These are the numbers of a NodeList's fields in protobuf.
	var list metav1.ListMeta
	body, err := c.core.RESTClient().Get().Resource("nodes").Param("limit", limit).Param("continue", next).Do(ctx).Raw()
	if err != nil {
		return list, err
	}
	var envelope runtime.Unknown
	if body, marked := bytes.CutPrefix(body, []byte("k8s\x00")); !marked || envelope.Unmarshal(body) != nil {
		return list, errNotProtobuf
	}
	for fields := envelope.Raw; len(fields) > 0; {
		number, _, tagSize := protowire.ConsumeTag(fields)
		value, valueSize := protowire.ConsumeBytes(fields[max(tagSize, 0):])
		var node corev1.Node
		switch {
		case len(value) > maxObject:
			return list, errObjectTooLarge
		case ctx.Err() != nil:
			return list, ctx.Err()
		case number == metadataField:
			err = list.Unmarshal(value)
		case number == itemsField:
			err = node.Unmarshal(value)
		}
		if tagSize < 0 || valueSize < 0 || err != nil {
			return list, errNotProtobuf
		} else if number == itemsField {
			visit(&node)
		}
		fields = fields[tagSize+valueSize:]
	}
	return list, nil
}
