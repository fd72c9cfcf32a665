package guestclient

import (
	"bytes"
	"context"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	pageSize = 200
	// The numbers of a NodeList's fields.
	metadataField, itemsField = 1, 2
)

// Probe asks for something that needs the guest's credentials, rights and storage.
func (c *Connection) Probe(ctx context.Context) error {
	_, err := c.page(ctx, 1, "", func(*corev1.Node) {})
	return err
}

// EachNode lists the guest's Nodes, decoding one at a time, and returns the resource version of the list.
func (c *Connection) EachNode(ctx context.Context, visit func(*corev1.Node)) (string, error) {
	for next := ""; ; {
		list, err := c.page(ctx, pageSize, next, visit)
		if next = list.Continue; err != nil || next == "" {
			return list.ResourceVersion, err
		}
	}
}

func (c *Connection) page(ctx context.Context, limit int, next string, visit func(*corev1.Node)) (list metav1.ListMeta, err error) {
	body, err := c.core.RESTClient().Get().Resource("nodes").Param("limit", strconv.Itoa(limit)).Param("continue", next).Do(ctx).Raw()
	if err != nil {
		return list, err
	}
	var envelope runtime.Unknown
	if body, marked := bytes.CutPrefix(body, []byte("k8s\x00")); !marked || envelope.Unmarshal(body) != nil {
		return list, errNotProtobuf
	}
	for fields := envelope.Raw; len(fields) > 0 && err == nil; {
		number, _, tagSize := protowire.ConsumeTag(fields)
		value, valueSize := protowire.ConsumeBytes(fields[max(tagSize, 0):])
		switch {
		case tagSize < 0 || valueSize < 0:
			return list, errNotProtobuf
		case len(value) > maxObject:
			return list, errObjectTooLarge
		case ctx.Err() != nil:
			return list, ctx.Err()
		case number == metadataField:
			err = list.Unmarshal(value)
		case number == itemsField:
			node := &corev1.Node{}
			if err = node.Unmarshal(value); err == nil {
				visit(node)
			}
		}
		fields = fields[tagSize+valueSize:]
	}
	return list, err
}
