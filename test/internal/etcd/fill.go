package etcd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"golang.org/x/sync/errgroup"
)

const (
	// FillerPrefix begins the keys that take up room. It is laid out like one of Kubernetes' own.
	FillerPrefix = "/registry/example.com/fillers/"
	// A member keeps its last 15,000 writes in memory, so they are not made large.
	fillerBytes = 63 << 10
	// UntilFull is more mebibytes than any test's quota.
	UntilFull = 4096
)

// Overwrite writes that many mebibytes to one key, or until etcd is full. A compaction frees them all.
func (c Client) Overwrite(mebibytes int) { c.fill(mebibytes, 1) }

// Store writes that many mebibytes to as many keys, or until etcd is full. They stay until DeleteFillers.
func (c Client) Store(mebibytes int) { c.fill(mebibytes, math.MaxInt64) }

func (c Client) fill(mebibytes int, keys int64) {
	c.t.Helper()
	var writers errgroup.Group
	var written atomic.Int64
	value := make([]byte, fillerBytes)
	for range 16 {
		writers.Go(func() error {
			for i := written.Add(1); i*fillerBytes <= int64(mebibytes)<<20; i = written.Add(1) {
				request := &etcdserverpb.PutRequest{Key: fmt.Append(nil, FillerPrefix, i%keys), Value: value}
				// Under this load a write may time out, which only leaves less to free.
				if _, err := etcdserverpb.NewKVClient(c.connection).Put(c.t.Context(), request); errors.Is(err, rpctypes.ErrGRPCNoSpace) {
					return nil
				}
			}
			return c.t.Context().Err()
		})
	}
	require.NoError(c.t, writers.Wait())
}

// DeleteFillers deletes what Store and Overwrite have left.
func (c Client) DeleteFillers() {
	c.t.Helper()
	c.try(func(ctx context.Context) error {
		request := &etcdserverpb.DeleteRangeRequest{Key: []byte(FillerPrefix), RangeEnd: []byte(FillerPrefix + "\xff")}
		_, err := etcdserverpb.NewKVClient(c.connection).DeleteRange(ctx, request)
		return err
	})
}

// Compact does what an API server does every five minutes.
func (c Client) Compact() {
	c.t.Helper()
	c.try(func(ctx context.Context) error {
		stored, err := c.put(ctx)
		if err == nil {
			request := &etcdserverpb.CompactionRequest{Revision: stored.Header.Revision, Physical: true}
			_, err = etcdserverpb.NewKVClient(c.connection).Compact(ctx, request)
		}
		return err
	})
}

// Put writes one small key, and returns etcd's answer.
func (c Client) Put() error {
	_, err := c.put(c.t.Context())
	return err
}

func (c Client) put(ctx context.Context) (*etcdserverpb.PutResponse, error) {
	return etcdserverpb.NewKVClient(c.connection).Put(ctx, &etcdserverpb.PutRequest{Key: []byte(FillerPrefix + "small")})
}
