package nodelifecycle

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/planeguard/planeguard/internal/kube"
)

const recordName = "planeguard-node-cleanup"

// deletion is an entry of the record, under the Node's UID. Later releases must go on reading it.
type deletion struct {
	Node         string    `json:"node"`
	Time         time.Time `json:"time"`
	ControlPlane bool      `json:"controlPlane,omitempty"`
}

// budget keeps the record of deletions in a ConfigMap, so that no restart or second leader can spend it twice.
type budget struct {
	config   Config
	client   coreclient.ConfigMapInterface
	selected func() []*corev1.Node

	mu sync.Mutex
	// record is as last read or written, at readAt. It has no resource version if there is none in the cluster.
	record  *corev1.ConfigMap
	entries map[types.UID]deletion
	readAt  time.Time
	// population is what a percentage is of. Deleted Nodes still count, or each deletion would shrink the budget.
	population int
	// failure stands for a period too, or every worker would wait its turn for the same time-out.
	failure verdict
}

// allows says why the Node may not be deleted now, if it may not. It reserves nothing.
func (b *budget) allows(ctx context.Context, node *corev1.Node) verdict {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.check(ctx, node)
}

// reserve is like allows, but puts the deletion on record first.
func (b *budget) reserve(ctx context.Context, node *corev1.Node) verdict {
	b.mu.Lock()
	defer b.mu.Unlock()
	if v := b.check(ctx, node); v.reason != "" {
		return v
	}
	b.entries[node.UID] = deletion{Node: node.Name, Time: time.Now().UTC(), ControlPlane: kube.IsControlPlane(node)}
	return b.write(ctx)
}

// refund is for a deletion that did not happen, so that one undeletable Node does not use up the budget for good.
// If it fails, the entry runs out by itself.
func (b *budget) refund(ctx context.Context, node *corev1.Node) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refresh(ctx).reason == "" {
		delete(b.entries, node.UID)
		b.write(ctx)
	}
}

func (b *budget) write(ctx context.Context) verdict {
	record := b.record.DeepCopy()
	record.Data = map[string]string{}
	for uid, entry := range b.entries {
		text, _ := json.Marshal(entry) // No field can fail to encode.
		record.Data[string(uid)] = string(text)
	}
	ctx, cancel := context.WithTimeout(ctx, b.config.Timeout)
	defer cancel()
	var err error
	if record.ResourceVersion == "" {
		b.record, err = b.client.Create(ctx, record, metav1.CreateOptions{})
	} else {
		b.record, err = b.client.Update(ctx, record, metav1.UpdateOptions{})
	}
	if err == nil {
		return verdict{}
	}
	if b.failure, b.readAt = failed("The deletion cannot be recorded", err), time.Now(); b.failure.reason != ReasonRequestFailing {
		b.readAt = time.Time{} // Another leader was first.
	}
	return b.failure
}

func (b *budget) check(ctx context.Context, node *corev1.Node) verdict {
	if v := b.refresh(ctx); v.reason != "" {
		return v
	}
	return spend(b.config, b.entries, b.population, node, time.Now())
}

// refresh reads the record once a period. A stale copy can only refuse for too long: a write from it fails.
func (b *budget) refresh(ctx context.Context) verdict {
	if time.Since(b.readAt) >= b.config.RecheckPeriod {
		b.failure = b.read(ctx)
		b.readAt = time.Now()
	}
	return b.failure
}

func (b *budget) read(ctx context.Context) verdict {
	ctx, cancel := context.WithTimeout(ctx, b.config.Timeout)
	defer cancel()
	record, err := b.client.Get(ctx, recordName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		record = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: recordName}}
	} else if err != nil {
		return because(ReasonRequestFailing, "The record of deletions cannot be read: %s", describe(err))
	}
	entries, population := map[types.UID]deletion{}, sets.New[types.UID]()
	for _, node := range b.selected() {
		population.Insert(node.UID)
	}
	for uid, text := range record.Data {
		var entry deletion
		if err := json.Unmarshal([]byte(text), &entry); err != nil {
			return because(ReasonRequestFailing, "ConfigMap %s/%s is damaged; delete it to start a new budget", b.config.BudgetNamespace, recordName)
		}
		if time.Since(entry.Time) < b.config.BudgetPeriod {
			entries[types.UID(uid)] = entry
			population.Insert(types.UID(uid))
		}
	}
	b.record, b.entries, b.population = record, entries, population.Len()
	return verdict{}
}

// spend is the budget's rule, as a pure function.
func spend(config Config, entries map[types.UID]deletion, population int, node *corev1.Node, now time.Time) verdict {
	spent := 0
	var firstFree time.Time
	for uid, entry := range entries {
		free := entry.Time.Add(config.BudgetPeriod)
		if uid == node.UID || !now.Before(free) {
			continue
		}
		if entry.ControlPlane && kube.IsControlPlane(node) {
			return because(ReasonControlPlane, "Its machine is gone, but another control-plane Node was deleted less than %s ago", config.BudgetPeriod).lasting(free)
		}
		if spent++; firstFree.IsZero() || free.Before(firstFree) {
			firstFree = free
		}
	}
	limit, _ := intstr.GetScaledValueFromIntOrPercent(&config.MaxDeletions, population, true) // It was validated.
	if spent >= max(limit, 1) && !overridden(node) {
		return because(ReasonBudgetSpent, "Its machine is gone, but the budget of %s Nodes in %s is spent; %s", config.MaxDeletions.String(), config.BudgetPeriod, overrideHint).lasting(firstFree)
	}
	return verdict{}
}

var overrideHint = fmt.Sprintf("to delete it all the same, annotate it with %s=%s", Annotation, Override)

func (b *budget) remove(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.readAt = time.Time{}
	ctx, cancel := context.WithTimeout(ctx, b.config.Timeout)
	defer cancel()
	record, err := b.client.Get(ctx, recordName, metav1.GetOptions{})
	if err == nil {
		err = b.client.Delete(ctx, recordName, *metav1.NewPreconditionDeleteOptions(string(record.UID)))
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
