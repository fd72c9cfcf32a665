package nodelifecycle

import (
	"context"
	"encoding/json"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/planeguard/planeguard/internal/kube"
)

const budgetName = "planeguard-node-cleanup"

// deletion is an entry of the ConfigMap, under the Node's UID. Later releases must go on reading it.
type deletion struct {
	Node         string    `json:"node"`
	Time         time.Time `json:"time"`
	ControlPlane bool      `json:"controlPlane,omitempty"`
}

// budgetState is the ConfigMap as last read or written. Snapshots share it, so it is replaced and never changed.
type budgetState struct {
	// meta has no resource version if there is no ConfigMap in the cluster.
	meta      metav1.ObjectMeta
	deletions map[types.UID]deletion
	// total is what a percentage is of. Deleted Nodes still count, or each deletion would shrink the budget.
	total int
	// failure is cached too, or every worker would wait its turn for the same timeout.
	failure finding
}

// budget records deletions in a ConfigMap, so that no restart or second leader can spend the budget twice.
type budget struct {
	config   Config
	client   coreclient.ConfigMapInterface
	selected func() []*corev1.Node

	mu     sync.Mutex
	state  budgetState
	readAt time.Time
}

// lock also reads the ConfigMap, once in a RecheckPeriod. A stale copy can only refuse for too long, since a write
// from it fails.
func (b *budget) lock(ctx context.Context) (unlock func()) {
	b.mu.Lock()
	if time.Since(b.readAt) >= b.config.RecheckPeriod {
		b.state = b.read(ctx)
		b.readAt = time.Now()
	}
	return b.mu.Unlock
}

func (b *budget) observe(ctx context.Context) budgetState {
	defer b.lock(ctx)()
	return b.state
}

// reserve records the deletion, or says why not. It checks the budget again, since other workers spend it too.
func (b *budget) reserve(ctx context.Context, node *corev1.Node) finding {
	defer b.lock(ctx)()
	if refusal := checkBudget(b.config, b.state, node, time.Now()); refusal.Reason != "" {
		return refusal
	}
	deletions := maps.Clone(b.state.deletions)
	deletions[node.UID] = deletion{
		Node: node.Name, Time: time.Now().UTC(), ControlPlane: kube.RunsControlPlaneOrEtcd(node),
	}
	b.write(ctx, deletions)
	return b.state.failure
}

// refund is for a deletion that did not happen, so that one undeletable Node does not use up the budget for good.
// If it fails, the entry expires by itself.
func (b *budget) refund(ctx context.Context, node *corev1.Node) {
	defer b.lock(ctx)()
	if b.state.failure.Reason == "" {
		deletions := maps.Clone(b.state.deletions)
		delete(deletions, node.UID)
		b.write(ctx, deletions)
	}
}

func (b *budget) remove(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.readAt = time.Time{}
	ctx, cancel := context.WithTimeout(ctx, b.config.Timeout)
	defer cancel()
	configMap, err := kube.Get(ctx, b.client.Get, budgetName)
	if configMap == nil {
		return err
	}
	return kube.IgnoreNotFound(b.client.Delete(ctx, budgetName, kube.SameUID(configMap)), budgetName)
}

func (b *budget) read(ctx context.Context) budgetState {
	ctx, cancel := context.WithTimeout(ctx, b.config.Timeout)
	defer cancel()
	configMap, err := kube.Get(ctx, b.client.Get, budgetName)
	if err != nil {
		return budgetState{failure: requestFailed(b.String()+" cannot be read", err)}
	} else if configMap == nil {
		configMap = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: budgetName}}
	}
	deletions := map[types.UID]deletion{}
	for uid, text := range configMap.Data {
		var entry deletion
		if err := json.Unmarshal([]byte(text), &entry); err != nil {
			return budgetState{failure: keep(ReasonRequestFailing, "%s is damaged; delete it to start a new budget", b)}
		}
		if time.Since(entry.Time) < b.config.BudgetPeriod {
			deletions[types.UID(uid)] = entry
		}
	}
	counted := sets.KeySet(deletions)
	for _, node := range b.selected() {
		counted.Insert(node.UID)
	}
	return budgetState{meta: configMap.ObjectMeta, deletions: deletions, total: counted.Len()}
}

func (b *budget) write(ctx context.Context, deletions map[types.UID]deletion) {
	configMap := &corev1.ConfigMap{ObjectMeta: b.state.meta, Data: map[string]string{}}
	for uid, entry := range deletions {
		configMap.Data[string(uid)] = kube.JSON(entry)
	}
	ctx, cancel := context.WithTimeout(ctx, b.config.Timeout)
	defer cancel()
	var err error
	if configMap.ResourceVersion == "" {
		configMap, err = b.client.Create(ctx, configMap, metav1.CreateOptions{})
	} else {
		configMap, err = b.client.Update(ctx, configMap, metav1.UpdateOptions{})
	}
	switch {
	case err == nil:
		b.state = budgetState{meta: configMap.ObjectMeta, deletions: deletions, total: b.state.total}
	case kube.IsStale(err): // Another leader was first, so the next check reads what it wrote.
		b.state.failure = conflicted()
		b.readAt = time.Time{}
	default:
		b.state.failure = requestFailed("The deletion cannot be recorded in "+b.String(), err)
		b.readAt = time.Now()
	}
}

func (b *budget) String() string { return "ConfigMap " + b.config.BudgetNamespace + "/" + budgetName }
