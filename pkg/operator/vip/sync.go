package vip

import (
	"context"
	"fmt"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/controller/factory"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
)

const (
	writeTimeout = 5 * time.Second
	// A pool whose writes fail rests for this long, plus a multiple of the time that they took. So one whose
	// webhook hangs keeps the others waiting only now and then.
	restAfterFailure = time.Second
	restFactor       = 5
	parallelPools    = 16
)

func (c *reconciler) sync(ctx context.Context, syncContext factory.SyncContext) error {
	after := func(delay time.Duration) {
		if delay > 0 {
			syncContext.Queue().AddAfter(factory.DefaultQueueKey, delay)
		}
	}
	m, err := c.mandate.Read()
	if err != nil {
		return err
	}
	s, err := c.observe()
	if err != nil {
		after(restAfterFailure)
		return err
	}
	after(m.Recheck)

	plans, memories := make([]plan, len(s.pools)), make([]poolMemory, len(s.pools))
	admissions := admit(c.config, s)
	var writing errgroup.Group
	writing.SetLimit(parallelPools)
	for i, p := range s.pools {
		if memories[i] = c.memory[p.UID]; m.Decision == conditional.Leave || p.DeletionTimestamp != nil {
			continue
		}
		writing.Go(func() error {
			now := time.Now()
			clock := controller.NewPass(memories[i].starts, now)
			if m.Decision == conditional.Delete {
				plans[i].status = dormant(p, m.Reason, m.Why, now)
			} else {
				j := judge{config: c.config, pool: p, admission: admissions[i], memory: memories[i], now: now, clock: clock, mandate: m}
				plans[i] = j.decide(s)
			}
			memories[i].starts, memories[i].call = clock.Starts(), plans[i].call
			after(c.apply(ctx, p, plans[i], m.Decision, &memories[i]))
			after(clock.Next())
			return nil
		})
	}
	_ = writing.Wait() // A pool's failure is in its own status.
	c.memory = map[types.UID]poolMemory{}
	for i, p := range s.pools {
		c.memory[p.UID] = memories[i]
	}
	return c.report(ctx, m, plans)
}

// apply writes one pool's status, which is the record, and only then what follows from it. It returns when to
// try again, or zero.
func (c *reconciler) apply(ctx context.Context, p *pool, wanted plan, decision conditional.Decision, memory *poolMemory) time.Duration {
	began := time.Now()
	resting := began.Before(memory.retryAt)
	if resting && memory.unrecorded {
		return memory.retryAt.Sub(began)
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err := c.record(ctx, p, wanted.status, memory)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return 0 // The cache is behind, and its catching up brings another sync.
	}
	switch memory.unrecorded = err != nil; {
	case err != nil:
	case resting:
		// No other object's failure may hold up a handover.
		if memory.configWritten && wanted.objects.configMap != nil {
			memory.configWritten = ensureAll(ctx, steps(c.deps.Client, p, wanted.objects)[:1]) == nil
		}
		return memory.retryAt.Sub(began)
	case decision == conditional.Delete:
		err = removeAll(ctx, steps(c.deps.Client, p, objects{}))
	case wanted.status.Serving != nil:
		all := steps(c.deps.Client, p, wanted.objects)
		err = ensureAll(ctx, all[:1])
		if memory.configWritten = err == nil; err == nil {
			err = ensureAll(ctx, all[1:])
		}
	}
	failedBefore := memory.failure != ""
	if memory.failure = ""; err != nil {
		klog.FromContext(ctx).Error(err, "Writing a pool", "pool", p.String())
		memory.failure = message.Clip("The controller " + err.Error())
		memory.retryAt = time.Now().Add(restAfterFailure + restFactor*time.Since(began))
	}
	if err != nil || failedBefore {
		return time.Millisecond // To put the news in its status.
	}
	return 0
}

func (c *reconciler) record(ctx context.Context, p *pool, status v1alpha1.VirtualIPPoolStatus, memory *poolMemory) error {
	if equality.Semantic.DeepEqual(status, p.Status) {
		return nil
	}
	updated := p.DeepCopy()
	updated.Status = status
	written, err := c.deps.PoolClient.PlaneguardV1alpha1().VirtualIPPools(p.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	if err != nil {
		return fmt.Errorf("cannot write the status: %w", err)
	}
	memory.written = written

	before := map[string]string{}
	for _, entry := range p.Status.Addresses {
		before[entry.Address] = entry.Holder
	}
	var moves []string
	for _, entry := range status.Addresses {
		if entry.Holder != "" && entry.Holder != before[entry.Address] {
			moves = append(moves, entry.Address+" is on "+entry.Holder)
		}
	}
	if len(moves) > 0 {
		c.recorder.Eventf("AddressMoved", "Pool %s: %s", p, message.List(moves))
	}
	return nil
}

// report rolls the pools up into the operator's conditions.
func (c *reconciler) report(ctx context.Context, m controller.Management, plans []plan) error {
	var unavailable, degraded, progressing conditions.Notes
	for _, p := range plans {
		unavailable.Include(p.unavailable)
		degraded.Include(p.degraded)
		progressing.Include(p.progressing)
	}
	if c.deps.OnStatus != nil {
		c.deps.OnStatus(Status{UpToDate: progressing.Empty() && m.Decision != conditional.Leave})
	}
	available := unavailable.Condition(ControllerName+"Available", true, "No address has been without a holder for long")
	if m.Decision != conditional.Create {
		available.Reason, available.Message = m.Reason, "The pools are not looked after because "+m.Why
	}
	if m.Failed {
		degraded.Add(m.Reason, available.Message)
	}
	fault := degraded.Condition(ControllerName+"Degraded", false, "No lasting fault")
	wanted := []operatorv1.OperatorCondition{available, fault, progressing.Condition(ControllerName+"Progressing", false, "No rollout is under way")}
	if len(plans) == 0 {
		wanted = nil
	} else if !degraded.Empty() && fault.Message != m.MessageIfTrue(ControllerName+"Degraded") {
		c.recorder.Warning(fault.Reason, fault.Message)
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return conditions.Apply(ctx, c.deps.Operator, factory.ControllerFieldManager(ControllerName, "reportStatus"), wanted)
}
