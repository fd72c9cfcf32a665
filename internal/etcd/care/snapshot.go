package care

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/kube"
)

// These name the snapshots that are taken unasked. Each replaces the last of its name.
const (
	BeforeRemoval    = "etcd-before-remove-member.db"
	BeforeCompaction = "etcd-before-recover-space.db"
)

const (
	// partialInfix is in the name of a file that is still being written.
	partialInfix = ".partial-"
	// syncEvery keeps unwritten pages from filling a container's memory, and from delaying etcd's own writes.
	syncEvery      = 16 << 20
	progressPeriod = 2 * time.Second
	// stallLimit is how long etcd may send nothing.
	stallLimit = time.Minute
)

// snapshotFirst comes before anything is removed or compacted.
func (r Runner) snapshotFirst(ctx context.Context) (err error) {
	if r.SnapshotFile == "" {
		return nil
	}
	if !r.DryRun {
		err = os.MkdirAll(filepath.Dir(r.SnapshotFile), 0o700)
	}
	if err == nil {
		err = r.Snapshot(ctx, r.SnapshotFile)
	}
	if err != nil {
		return fmt.Errorf("nothing was changed, since no snapshot could be taken first: %w", err)
	}
	return nil
}

// Snapshot saves one in a file that only its owner can read. An older file stays until the new one has been checked.
func (r Runner) Snapshot(ctx context.Context, file string) error {
	older, err := os.Stat(file)
	if err == nil && !older.Mode().IsRegular() {
		return fmt.Errorf("%s is a folder or a device; give the name of a file", file)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	members, err := r.Cluster.Observe(ctx)
	if err != nil {
		return err
	}
	source := snapshotSource(members)
	if source.Database.Size == 0 {
		return fmt.Errorf("no member gives its status, not even %s: %w", source, source.Failure)
	}
	if doubt := requireSoundQuorum(members); doubt != nil && older != nil {
		return refuse("%s is kept, since it may be the last good snapshot, so give a new name: %v", file, doubt)
	} else if doubt != nil {
		r.say("Warning: this snapshot may lack writes, or be damaged: %v", doubt)
	}
	if r.DryRun {
		r.say("Would save a snapshot of %s, of %s, in %s", source, message.Bytes(source.Database.Size), file)
		return nil
	}
	r.say("Saving a snapshot of %s, of %s", source, message.Bytes(source.Database.Size))
	download := func(to *os.File) error { return r.download(ctx, source, to) }
	if err := replaceChecked(file, source.Database.Size, download); err != nil {
		return fmt.Errorf("saving %s: %w", file, err)
	}
	r.say("Saved the snapshot in %s, and checked its hash", file)
	return nil
}

// snapshotSource prefers this machine's member. With no quorum, it is the one that has the latest data.
func snapshotSource(members etcd.Members) etcd.Member {
	return slices.MinFunc(members, func(a, b etcd.Member) int {
		return cmp.Or(kube.TrueFirst(a.IsHealthy(), b.IsHealthy()),
			kube.TrueFirst(a.IsHealthy() && a.Local, b.IsHealthy() && b.Local), cmp.Compare(b.Revision, a.Revision))
	})
}

func (r Runner) download(ctx context.Context, source etcd.Member, to *os.File) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	errStalled := fmt.Errorf("%s has sent nothing for %s", source, stallLimit)
	stalled := time.AfterFunc(stallLimit, func() { cancel(errStalled) })
	defer stalled.Stop()
	stream, err := source.Client.Maintenance.Snapshot(ctx, &etcdserverpb.SnapshotRequest{})
	if err != nil {
		return source.Client.Explain(err)
	}
	var written, synced int64
	for toldAt := time.Now(); err == nil; {
		chunk, failure := stream.Recv()
		if errors.Is(failure, io.EOF) {
			return nil
		} else if failure != nil {
			return cmp.Or(context.Cause(ctx), source.Client.Explain(failure))
		}
		stalled.Reset(stallLimit)
		_, err = to.Write(chunk.Blob)
		if written += int64(len(chunk.Blob)); err == nil && written-synced >= syncEvery {
			synced, err = written, to.Sync()
		}
		if time.Since(toldAt) >= progressPeriod {
			toldAt = time.Now()
			r.say("Saved %s of %s", message.Bytes(written), message.Bytes(source.Database.Size))
		}
	}
	return err
}

// replaceChecked puts what write has written in the file's place, if that ends in its own hash.
func replaceChecked(file string, size int64, write func(*os.File) error) error {
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target
	}
	folder, prefix := filepath.Dir(file), filepath.Base(file)+partialInfix
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			err = errors.Join(err, removeAbandoned(filepath.Join(folder, entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	// The disk may be etcd's own, which must not fill up, and where a defragmentation needs room for another copy.
	if free, isKnown := freeBytes(folder); isKnown && free < 2*size {
		return fmt.Errorf("its disk has %s free, and needs twice the snapshot's %s",
			message.Bytes(free), message.Bytes(size))
	}
	partial, err := os.CreateTemp(folder, prefix)
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name()) //nolint:errcheck // It has gone unless something failed.
	defer partial.Close()
	tryLock(partial)
	if err := write(partial); err != nil {
		return err
	}
	if err := cmp.Or(partial.Sync(), checkHash(partial)); err != nil {
		return err
	}
	if err := os.Rename(partial.Name(), file); err != nil {
		return err
	}
	return syncFolder(folder)
}

// removeAbandoned removes a file that a killed run has left, and not one that another run is writing.
func removeAbandoned(name string) error {
	partial, err := os.Open(name) //nolint:gosec // It is in the user's own folder.
	if err != nil {
		return err
	}
	defer partial.Close()
	if !tryLock(partial) {
		return nil
	}
	return os.Remove(name)
}

// checkHash reads the file back. etcd ends a snapshot with the SHA-256 of all that comes before.
func checkHash(snapshot *os.File) error {
	info, err := snapshot.Stat()
	if err != nil {
		return err
	}
	length, hash, sent := max(info.Size()-sha256.Size, 0), sha256.New(), make([]byte, sha256.Size)
	if _, err := io.Copy(hash, io.NewSectionReader(snapshot, 0, length)); err != nil {
		return err
	}
	if _, err := snapshot.ReadAt(sent, length); err != nil || length == 0 || !bytes.Equal(hash.Sum(nil), sent) {
		return errors.New("the snapshot does not match its hash, so it is incomplete or damaged")
	}
	return nil
}
