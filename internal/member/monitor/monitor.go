// Package monitor is the part of the member agent that checks the operands of its own node, over and over and on demand
// (monitor.go, local.go). It also asks etcd for its members, leader and alarms, at the metrics port (etcd_metrics.go,
// etcd_peers.go) or with a client certificate (etcd_client.go, etcd_renewal.go), and reads when the node's certificates
// expire (certificates.go).
package monitor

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
	"k8s.io/client-go/rest"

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

// Monitor checks the operands of a config, and keeps the latest results.
type Monitor struct {
	// Node is the name of the one that it runs on.
	Node string
	// Changed is called with each result, once every operand has one. It must be set before Configure, and not block.
	Changed func(protocol.Config, protocol.Report)

	local         localTransports
	endpoint      EtcdEndpoint
	pod           types.UID
	clusterCAFile string

	mu     sync.Mutex
	config *protocol.Config
	report protocol.Report
	// probes are those of the operands that the member has to run.
	probes  map[string]*operandProbe
	sources []etcdSource
	// awaited are the tasks that have had no result since the config last changed.
	awaited sets.Set[string]
	stop    context.CancelFunc
	// watchedCertificates says which are being read. They outlast a change of config that does not concern them.
	watchedCertificates string
	stopCertificates    context.CancelFunc
}

// New returns a Monitor that has nothing to check yet. apiServer has the token, and says who may be sent that.
func New(node string, pod types.UID, endpoint EtcdEndpoint, apiServer *rest.Config) (*Monitor, error) {
	local, err := newLocalTransports(apiServer)
	return &Monitor{Node: node, local: local, endpoint: endpoint, pod: pod, clusterCAFile: apiServer.CAFile}, err
}

// Configure starts every check afresh if the config is a new one. The old results stand until there are new ones.
func (m *Monitor) Configure(ctx context.Context, config *protocol.Config) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watchCertificates(ctx, *cmp.Or(config, &protocol.Config{}))
	if config != nil { // An operand that has just restarted must not be spared the passes that it still lacks.
		config = new(*config)
		config.Starts = nil
	}
	if reflect.DeepEqual(config, m.config) {
		return
	}
	if m.stop != nil {
		m.stop()
	}
	ctx, m.stop = context.WithCancel(ctx)
	old := m.report.Failures
	m.config, m.awaited, m.report.Pod, m.report.Failures = config, sets.New[string](), m.pod, map[string]string{}
	m.probes, m.sources = map[string]*operandProbe{}, nil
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
		m.sources = sources
		m.awaited.Insert(membersTask)
		checks := kube.Map(sources, func(source etcdSource) check { return source.check })
		m.watchOperand(ctx, operand, checks)
		go wait.UntilWithContext(ctx, func(ctx context.Context) { m.readEtcd(ctx, sources) }, membersPeriod)
	}
}

// watchOperand needs the lock.
func (m *Monitor) watchOperand(ctx context.Context, operand protocol.Operand, checks []check) {
	p := &operandProbe{checks: checks}
	if !operand.Optional {
		m.probes[operand.Name] = p
	}
	run := func() probe.Result { return p.run(ctx) }
	go probe.Repeat(ctx, scheduleOf(operand.Name), run, func(result probe.Result) {
		m.record(ctx, operand.Name, func(report *protocol.Report) { report.Failures[operand.Name] = result.Failure })
	})
}

// CurrentConfig returns the zero value while there is none.
func (m *Monitor) CurrentConfig() protocol.Config {
	m.mu.Lock()
	defer m.mu.Unlock()
	return *cmp.Or(m.config, &protocol.Config{})
}

// CheckNow probes every operand once. One that has only just come back counts as failing. It also reads
// etcd's members, if the last reading has to be read again.
func (m *Monitor) CheckNow(ctx context.Context) protocol.Health {
	return m.checkNow(ctx, (*protocol.EtcdCluster).MustBeReadAgain)
}

// CheckNowWithVoters is [Monitor.CheckNow], and reads etcd's members in any case.
func (m *Monitor) CheckNowWithVoters(ctx context.Context) protocol.Health {
	return m.checkNow(ctx, func(*protocol.EtcdCluster) bool { return true })
}

func (m *Monitor) checkNow(ctx context.Context, readsAgain func(*protocol.EtcdCluster) bool) (health protocol.Health) {
	ctx, cancel := context.WithTimeout(ctx, checkNowTimeout)
	defer cancel()
	m.mu.Lock()
	probes, earlier := m.probes, maps.Clone(m.report.Failures)
	sources, lastReading := m.sources, m.report.Etcd
	m.mu.Unlock()
	if len(probes) == 0 {
		return protocol.Health{Faults: []string{"the member agent on " + m.Node + " has nothing to check yet"}}
	}
	var reading sync.WaitGroup
	if readsAgain(lastReading) {
		reading.Go(func() { health.Etcd, _ = m.firstReading(ctx, sources) })
	}
	names := slices.Sorted(maps.Keys(probes))
	health.Failures = kube.InParallel(names, func(name string) string {
		return cmp.Or(probes[name].run(ctx).Failure, earlier[name])
	})
	reading.Wait()
	for _, name := range names {
		if failure := health.Failures[name]; failure != "" {
			health.Faults = append(health.Faults, fmt.Sprintf("%s on %s is down (%s)", name, m.Node, failure))
		}
	}
	return health
}

// etcdSource is one way to this node's etcd.
type etcdSource struct {
	check
	// read returns a Failure if it gets no cluster.
	read func(context.Context) (*protocol.EtcdCluster, probe.Result)
}

// etcdSources has the configured endpoint first. The others remain, so that a mistake in it loses nothing.
func (m *Monitor) etcdSources(ctx context.Context, urls []string) []etcdSource {
	var sources []etcdSource
	switch {
	case m.endpoint.CertFile != "":
		sources = append(sources, newEtcdClient(ctx, m.endpoint))
	case m.endpoint.URL != "":
		sources = append(sources, m.local.etcdMetrics(m.endpoint.URL))
	}
	return append(sources, kube.Map(urls, m.local.etcdMetrics)...)
}

// firstReading also returns why the configured endpoint could not be read, or "".
func (m *Monitor) firstReading(ctx context.Context, sources []etcdSource) (_ *protocol.EtcdCluster, failure string) {
	for i, source := range sources {
		cluster, result := source.read(ctx)
		if cluster != nil {
			return cluster, failure
		}
		if i == 0 && m.endpoint.URL != "" {
			failure = source.target + " " + result.Failure
		}
	}
	return nil, failure
}

func (m *Monitor) readEtcd(ctx context.Context, sources []etcdSource) {
	cluster, endpointFailure := m.firstReading(ctx, sources)
	if cluster != nil && cluster.Database.Quota == 0 && m.endpoint.CertFile != "" { // The metrics port may tell it.
		if fromMetrics, _ := m.firstReading(ctx, sources[1:]); fromMetrics != nil {
			cluster.Database = fromMetrics.Database
		}
	}
	m.record(ctx, membersTask, func(report *protocol.Report) {
		report.EndpointFailure = endpointFailure
		if cluster == nil {
			return
		} else if report.Etcd != nil && cluster.Database.IsCloseTo(report.Etcd.Database) {
			cluster.Database = report.Etcd.Database
		}
		report.Etcd = cluster
	})
}

// record takes a task's result, unless the task belongs to an earlier config.
func (m *Monitor) record(ctx context.Context, task string, change func(*protocol.Report)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	change(&m.report)
	m.awaited.Delete(task)
	if len(m.awaited) == 0 {
		m.report.Ping, m.report.Check = m.config.Ping, m.config.Check
	}
	m.notify()
}

// SetWebhookResult puts the outcome of a test of the webhook in the report.
func (m *Monitor) SetWebhookResult(called bool, failure string) {
	m.update(func(report *protocol.Report) { report.WebhookCalled, report.WebhookFailure = called, failure })
}

// SetRebootUnit puts in the report what that unit says of itself. With nil, none runs.
func (m *Monitor) SetRebootUnit(unit *protocol.RebootUnit) {
	m.update(func(report *protocol.Report) { report.RebootUnit = unit })
}

// SetCareFailure puts in the report why a kind of care has failed. With "" it has not.
func (m *Monitor) SetCareFailure(kind protocol.Care, failure string) {
	m.update(func(report *protocol.Report) {
		failures := map[protocol.Care]string{}
		maps.Copy(failures, report.CareFailures)
		if failures[kind] = failure; failure == "" {
			delete(failures, kind)
		}
		report.CareFailures = failures
	})
}

// update changes a part of the report that no ping waits for.
func (m *Monitor) update(change func(*protocol.Report)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.report)
	if m.config != nil {
		m.notify()
	}
}

// HealthyEtcd returns what this node's etcd has last said, or nil unless it passes its check.
func (m *Monitor) HealthyEtcd() *protocol.EtcdCluster {
	m.mu.Lock()
	defer m.mu.Unlock()
	if failure, isKnown := m.report.Failures[protocol.Etcd]; !isKnown || failure != "" {
		return nil
	}
	return m.report.Etcd
}

// notify needs the lock.
func (m *Monitor) notify() {
	isFirstReading := m.awaited.Has(membersTask) && m.report.Etcd == nil
	if len(m.report.Failures) == len(m.config.Operands) && !isFirstReading {
		report := m.report
		report.Failures = maps.Clone(report.Failures)
		m.Changed(*m.config, report)
	}
}

// Failures returns why the member is not healthy. What has not been checked yet is a failure too.
func (m *Monitor) Failures() (failures []string) {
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
