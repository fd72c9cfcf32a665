package nodelifecycle

import (
	"slices"
	"strings"
	"sync"
	"time"
)

// nodeCase is all that is known of one Node that is not Ready.
type nodeCase struct {
	evidence evidence
	status   NodeStatus
}

// cases are kept in memory on purpose: a restart must confirm everything again.
type cases struct {
	mu      sync.Mutex
	byName  map[string]nodeCase
	deleted int
}

// evidenceOf returns nothing that was learned in another spell.
func (c *cases) evidenceOf(name string, current spell) evidence {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.byName[name].evidence; known.spell == current {
		return known
	}
	return evidence{spell: current}
}

// file stores a verdict, and reports whether its reason and its message are new.
func (c *cases) file(name string, e evidence, v verdict) (newReason, newMessage bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.byName[name]
	status := NodeStatus{Name: name, Reason: v.reason, Message: v.message, Since: before.status.Since}
	if newReason = before.status.Reason != v.reason || before.evidence.spell.uid != e.spell.uid; newReason {
		status.Since = time.Now()
	}
	c.byName[name] = nodeCase{evidence: e, status: status}
	return newReason, status != before.status
}

// drop reports whether there was a case.
func (c *cases) drop(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, found := c.byName[name]
	delete(c.byName, name)
	return found
}

func (c *cases) countDeletion() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deleted++
}

// refuter returns a Node that is alive although the provider says that it is gone, or "".
func (c *cases) refuter() (first string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, known := range c.byName {
		if known.status.Reason == ReasonLeaseRenewing && (first == "" || name < first) {
			first = name
		}
	}
	return first
}

func (c *cases) summary() Summary {
	c.mu.Lock()
	defer c.mu.Unlock()
	summary := Summary{Deleted: c.deleted}
	for _, known := range c.byName {
		summary.Nodes = append(summary.Nodes, known.status)
	}
	slices.SortFunc(summary.Nodes, func(a, b NodeStatus) int { return strings.Compare(a.Name, b.Name) })
	return summary
}
