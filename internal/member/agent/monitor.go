package agent

import (
	"context"
	"maps"
	"reflect"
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
)

// monitor checks the operands of a config, and keeps the latest results.
type monitor struct {
	local    localTransports
	endpoint etcdEndpoint
	pod      types.UID
	// changed is called with each result, once every operand has one. It must not block.
	changed func(protocol.Config, protocol.Report)

	mu     sync.Mutex
	config *protocol.Config
	report protocol.Report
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
	if config == nil {
		return
	}
	for _, operand := range config.Operands {
		if failure, known := old[operand.Name]; known {
			m.report.Failures[operand.Name] = failure
		}
		m.awaited.Insert(operand.Name)
		if operand.Name != protocol.Etcd {
			go m.watchOperand(ctx, operand.Name, kube.Map(operand.URLs, m.local.httpCheck))
			continue
		}
		sources := m.etcdSources(ctx, operand.URLs)
		m.awaited.Insert(membersTask)
		checks := kube.Map(sources, func(source etcdSource) check { return source.check })
		go m.watchOperand(ctx, operand.Name, checks)
		go wait.UntilWithContext(ctx, func(ctx context.Context) { m.readEtcd(ctx, sources) }, membersPeriod)
	}
}

func (m *monitor) watchOperand(ctx context.Context, name string, checks []check) {
	probe.Repeat(ctx, scheduleOf(name), firstToAnswer(ctx, checks), func(result probe.Result) {
		m.record(ctx, name, func(report *protocol.Report) { report.Failures[name] = result.Failure })
	})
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
