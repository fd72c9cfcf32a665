package agent

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/kube/probe"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// scheduleOf has the shortest period for etcd, whose death matters most. One lost connection is no failure, and an
// operand that comes back for an instant is not healthy.
func scheduleOf(operand string) probe.Schedule {
	period := time.Second
	switch operand {
	case protocol.Etcd:
		period = 250 * time.Millisecond
	case protocol.APIServer:
		period = 500 * time.Millisecond
	}
	passes := int32(1 + time.Second/period)
	return probe.Schedule{Period: period, FailureThreshold: 2, SuccessThreshold: passes, FailOnTimeout: true}
}

const (
	// membersPeriod is how often etcd is asked for its members, which costs it some milliseconds of CPU.
	membersPeriod = 2 * time.Second
	// membersTask stands for that reading among the names of the operands, none of which can have a space.
	membersTask = "etcd members"
	// checkNowTimeout leaves the agent that has asked time to hear which operand is silent.
	checkNowTimeout = time.Second
)

// monitor checks the operands of a config, and keeps the latest results.
type monitor struct {
	local    localTransports
	endpoint etcdEndpoint
	node     string
	pod      types.UID
	// changed is called with each result, once every operand has one. It must not block.
	changed func(protocol.Config, protocol.Report)

	mu     sync.Mutex
	config *protocol.Config
	report protocol.Report
	// probes are those of the operands that the member has to run.
	probes map[string]*operandProbe
	// awaited are the tasks that have had no result since the config last changed.
	awaited sets.Set[string]
	stop    context.CancelFunc
}

// configure starts every check afresh if the config is a new one. The old results stand until there are new ones.
func (m *monitor) configure(ctx context.Context, config *protocol.Config) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if reflect.DeepEqual(config, m.config) {
		return
	}
	if m.stop != nil {
		m.stop()
	}
	ctx, m.stop = context.WithCancel(ctx)
	old := m.report.Failures
	m.config, m.awaited, m.report.Pod, m.report.Failures = config, sets.New[string](), m.pod, map[string]string{}
	m.probes = map[string]*operandProbe{}
	if config == nil {
		return
	}
	for _, operand := range config.Operands {
		if failure, known := old[operand.Name]; known {
			m.report.Failures[operand.Name] = failure
		}
		m.awaited.Insert(operand.Name)
		if operand.Name != protocol.Etcd {
			m.watchOperand(ctx, operand, kube.Map(operand.URLs, m.local.httpCheck))
			continue
		}
		sources := m.etcdSources(ctx, operand.URLs)
		m.awaited.Insert(membersTask)
		checks := kube.Map(sources, func(source etcdSource) check { return source.check })
		m.watchOperand(ctx, operand, checks)
		go wait.UntilWithContext(ctx, func(ctx context.Context) { m.readEtcd(ctx, sources) }, membersPeriod)
	}
}

// watchOperand needs the lock.
func (m *monitor) watchOperand(ctx context.Context, operand protocol.Operand, checks []check) {
	p := &operandProbe{checks: checks}
	if !operand.Optional {
		m.probes[operand.Name] = p
	}
	run := func() probe.Result { return p.run(ctx) }
	go probe.Repeat(ctx, scheduleOf(operand.Name), run, func(result probe.Result) {
		m.record(ctx, operand.Name, func(report *protocol.Report) { report.Failures[operand.Name] = result.Failure })
	})
}

// currentConfig returns the zero value while there is none.
func (m *monitor) currentConfig() protocol.Config {
	m.mu.Lock()
	defer m.mu.Unlock()
	return *cmp.Or(m.config, &protocol.Config{})
}

// checkNow probes every operand once, and returns a sentence for each that fails, or that has only just come back.
func (m *monitor) checkNow(ctx context.Context) (faults []string) {
	ctx, cancel := context.WithTimeout(ctx, checkNowTimeout)
	defer cancel()
	m.mu.Lock()
	probes, earlier := m.probes, maps.Clone(m.report.Failures)
	m.mu.Unlock()
	if len(probes) == 0 {
		return []string{"the member agent on " + m.node + " has nothing to check yet"}
	}
	failures := inParallel(slices.Collect(maps.Keys(probes)), func(name string) string {
		return cmp.Or(probes[name].run(ctx).Failure, earlier[name])
	})
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		if failures[name] != "" {
			faults = append(faults, fmt.Sprintf("%s on %s is down (%s)", name, m.node, failures[name]))
		}
	}
	return faults
}

// inParallel returns the result for each of the keys.
func inParallel[K comparable, V any](keys []K, work func(K) V) map[K]V {
	var results kube.SyncMap[K, V]
	var running sync.WaitGroup
	for _, key := range keys {
		running.Go(func() { results.Store(key, work(key)) })
	}
	running.Wait()
	return results.Clone()
}

// etcdSource is one way to this node's etcd.
type etcdSource struct {
	check
	// read returns a Failure if it gets no cluster.
	read func(context.Context) (*protocol.EtcdCluster, probe.Result)
}

// etcdSources has the configured endpoint first. The others remain, so that a mistake in it loses nothing.
func (m *monitor) etcdSources(ctx context.Context, urls []string) []etcdSource {
	var sources []etcdSource
	switch {
	case m.endpoint.certFile != "":
		sources = append(sources, newEtcdClient(ctx, m.endpoint))
	case m.endpoint.url != "":
		sources = append(sources, m.local.etcdMetrics(m.endpoint.url))
	}
	return append(sources, kube.Map(urls, m.local.etcdMetrics)...)
}

func (m *monitor) readEtcd(ctx context.Context, sources []etcdSource) {
	var cluster *protocol.EtcdCluster
	var endpointFailure string
	for i, source := range sources {
		var result probe.Result
		cluster, result = source.read(ctx)
		if cluster != nil {
			break
		}
		if i == 0 && m.endpoint.url != "" {
			endpointFailure = source.target + " " + result.Failure
		}
	}
	m.record(ctx, membersTask, func(report *protocol.Report) {
		report.EndpointFailure = endpointFailure
		if cluster != nil {
			report.Etcd = cluster
		}
	})
}

// record takes a task's result, unless the task belongs to an earlier config.
func (m *monitor) record(ctx context.Context, task string, change func(*protocol.Report)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	change(&m.report)
	m.awaited.Delete(task)
	if len(m.awaited) == 0 {
		m.report.Ping = m.config.Ping
	}
	m.notify()
}

// setWebhookResult puts the outcome of a test of the webhook in the report.
func (m *monitor) setWebhookResult(called bool, failure string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.report.WebhookCalled, m.report.WebhookFailure = called, failure
	if m.config != nil {
		m.notify()
	}
}

// notify needs the lock.
func (m *monitor) notify() {
	isFirstReading := m.awaited.Has(membersTask) && m.report.Etcd == nil
	if len(m.report.Failures) == len(m.config.Operands) && !isFirstReading {
		report := m.report
		report.Failures = maps.Clone(report.Failures)
		m.changed(*m.config, report)
	}
}

// failures returns why the member is not healthy. What has not been checked yet is a failure too.
func (m *monitor) failures() (failures []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.config == nil {
		return []string{"the agent has no config for this node yet"}
	}
	for _, operand := range m.config.Operands {
		switch failure, known := m.report.Failures[operand.Name]; {
		case operand.Optional:
		case !known:
			failures = append(failures, operand.Name+": not checked yet")
		case failure != "":
			failures = append(failures, operand.Name+": "+failure)
		}
	}
	return failures
}
