package care

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	keysPerPage = 2000
	// samplesPerKind values stand for all of a kind. Reading every one would take as long as a snapshot.
	samplesPerKind = 50
	// maxKinds bounds the cost of an etcd whose keys are not laid out as Kubernetes' are.
	maxKinds   = 1000
	kindsNamed = 3
)

// kind is the keys of one resource.
type kind struct {
	prefix       string
	keys, bytes  int64
	sampledNames [][]byte
}

// prefixOf keeps a key's resource, and its API group if it has one. It leaves out the names of objects.
func prefixOf(key string) string {
	parts := strings.SplitAfter(key, "/")
	length := 3 // As in /registry/pods/.
	if len(parts) > length && strings.Contains(parts[length-1], ".") {
		length = 4 // As in /registry/example.com/widgets/.
	}
	return strings.Join(parts[:min(length, len(parts)-1)], "")
}

// add gives every key the same chance to be among the samples.
func (k *kind) add(key []byte) {
	k.keys++
	if len(k.sampledNames) < samplesPerKind {
		k.sampledNames = append(k.sampledNames, key)
	} else if i := rand.N(k.keys); i < samplesPerKind { //nolint:gosec // It is no secret.
		k.sampledNames[i] = key
	}
}

// DescribeLargestKinds names the resources that take the most room, each with an estimate of its size.
func DescribeLargestKinds(ctx context.Context, client *etcd.Client) string {
	kinds, err := largestKinds(ctx, client)
	if err != nil {
		return fmt.Sprintf("The largest kinds of key cannot be read: %v", err)
	}
	return "The largest kinds of key are " + kinds
}

func largestKinds(ctx context.Context, client *etcd.Client) (string, error) {
	kinds, err := listKinds(ctx, client)
	if err != nil {
		return "", err
	}
	for _, k := range kinds {
		for _, key := range k.sampledNames {
			sample, err := client.KV.Range(ctx, &etcdserverpb.RangeRequest{Key: key, Serializable: true})
			if err != nil {
				return "", err
			}
			for _, stored := range sample.Kvs {
				k.bytes += int64(len(stored.Key) + len(stored.Value))
			}
		}
		k.bytes = k.bytes * k.keys / int64(len(k.sampledNames))
	}
	slices.SortFunc(kinds, func(a, b *kind) int { return cmp.Compare(b.bytes, a.bytes) })
	return strings.Join(kube.Map(kinds[:min(len(kinds), kindsNamed)], func(k *kind) string {
		return fmt.Sprintf("%s (%d keys, about %s)", message.Clip(k.prefix), k.keys, message.Bytes(k.bytes))
	}), ", "), nil
}

func listKinds(ctx context.Context, client *etcd.Client) ([]*kind, error) {
	kinds, everyKey := map[string]*kind{}, []byte{0}
	request := &etcdserverpb.RangeRequest{
		Key: everyKey, RangeEnd: everyKey, Limit: keysPerPage, KeysOnly: true, Serializable: true,
	}
	for {
		page, err := client.KV.Range(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, stored := range page.Kvs {
			prefix := prefixOf(string(stored.Key))
			if prefix == "" || kinds[prefix] == nil && len(kinds) >= maxKinds {
				prefix = "others"
			}
			kinds[prefix] = cmp.Or(kinds[prefix], &kind{prefix: prefix})
			kinds[prefix].add(stored.Key)
		}
		if !page.More {
			return slices.Collect(maps.Values(kinds)), nil
		}
		request.Key = append(slices.Clone(page.Kvs[len(page.Kvs)-1].Key), 0)
	}
}
