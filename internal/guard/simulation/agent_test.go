package simulation

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const agentPort = 10280

// ghostID is a voter that never starts. Every other has its machine's name for an ID.
const ghostID = "ghost"

// etcdState is the truth about etcd, beyond that about its machines.
type etcdState struct {
	hasGhost bool
	// invisible means that it listens nowhere that an agent looks.
	invisible bool
	// withCertificates means that the agents list its members, and cannot tell which are connected.
	withCertificates bool
}

// agent is the member agent of one machine.
type agent struct {
	// pod is "" while there is none.
	pod types.UID
	// running is false from a boot until the kubelet has started it. One that has crashed stays so until it is mended.
	running, crashed bool
	config           *protocol.Config
	etcd             *protocol.EtcdCluster
	// configs and reports are the data of the two ConfigMaps, as it last saw them.
	configs, reports map[string]string
	// asked has the time at which the eviction of each other pod was last asked for.
	asked map[string]time.Time
	// reported is what it last wrote, for as long as nothing that it can see has changed.
	reported observation
}

// observation is all that a report depends on, which saves encoding it at each step.
type observation struct {
	config  *protocol.Config
	webhook *webhookConfiguration
	changes int
	text    string
}

var decodeConfig = kube.Memoize(protocol.Decode[protocol.Config])

var certificates = sync.OnceValue(func() (all [machineCount][]byte) {
	for i := range all {
		private := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{byte(i)}, ed25519.SeedSize))
		template := &x509.Certificate{SerialNumber: big.NewInt(1)}
		der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
		must(err)
		all[i] = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	}
	return all
})

func (w *world) count(matches func(*machine) bool) (count int) {
	for _, m := range w.machines {
		if matches(m) {
			count++
		}
	}
	return count
}

func (w *world) voters() int {
	voters := w.count(func(m *machine) bool { return m.runs(etcd) })
	if w.etcd.hasGhost {
		voters++
	}
	return voters
}

func (w *world) hasQuorum() bool { return w.count((*machine).votes) > w.voters()/2 }

// leader is nil if no machine votes.
func (w *world) leader() *machine { return kube.Find(w.machines, (*machine).votes) }

// isAvailable reports whether requests are served. A guard with no agent covers something else than the API server.
func (w *world) isAvailable() bool {
	return !w.hasAgents || w.hasQuorum() && slices.ContainsFunc(w.machines, (*machine).servesAPI)
}

func (w *world) etcdFailure(m *machine) string {
	switch {
	case !m.votes() || w.etcd.invisible:
		return "refuses connections"
	case !w.hasQuorum():
		return "answers HTTP 503"
	}
	return ""
}

func (w *world) failureOf(m *machine, operand string) string {
	if operand == protocol.Etcd {
		return w.etcdFailure(m)
	} else if !m.servesAPI() {
		return "answers HTTP 500"
	}
	return ""
}

func (m *machine) agentAnswers() bool { return m.agent.running && m.agent.config != nil }

func (w *world) agentPasses(m *machine) bool {
	return m.agentAnswers() && !slices.ContainsFunc(m.agent.config.Operands, func(operand protocol.Operand) bool {
		return !operand.Optional && w.failureOf(m, operand.Name) != ""
	})
}

// runAgentPod is the DaemonSet controller and the kubelet, for the machine's agent.
func (w *world) runAgentPod(m *machine) {
	daemonSet, name := w.daemonSets.get(configName), "agent-"+m.name
	old := w.pods.get(name)
	if daemonSet == nil || !m.labelled {
		if old != nil {
			w.pods.remove(name)
			m.agent = agent{}
		}
		return
	}
	if old != nil && m.agent.running != m.agent.crashed && kube.IsPodReady(old) == m.agent.running {
		return
	}
	template := &daemonSet.Spec.Template
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: corev1.PodSpec{NodeName: m.name}}
	pod.Namespace, pod.Name, pod.UID = namespace, name, m.agent.pod
	pod.OwnerReferences = controlledBy("DaemonSet", configName)
	m.agent.running, m.agent.asked = !m.agent.crashed, map[string]time.Time{}
	pod.Status.Phase = corev1.PodRunning
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: conditionStatus(m.agent.running)}}
	if m.agent.crashed {
		stopped := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: stopped}}
	}
	w.pods.put(pod)
	w.note("the kubelet reports %s running: %t", name, m.agent.running)
	m.agent.pod = pod.UID
	w.changes++
}

// runAgent reads the agent's config, and reports the truth as it is now.
func (w *world) runAgent(m *machine) {
	a, configs, reports := &m.agent, w.configMaps.get(configName), w.configMaps.get(reportsName)
	if !a.running || configs == nil || reports == nil || !w.isAvailable() {
		return
	}
	a.configs, a.reports = configs.Data, reports.Data
	if a.config = decodeConfig(configs.Data[m.name]); a.config == nil {
		return
	}
	if guard := w.guardOf(m); a.config.Draining && (guard == nil || guard.DeletionTimestamp != nil) {
		defer webhook{&client{w: w, user: "agent on " + m.name}, *a}.judgeDrain(w.ctx, m.name)
	}
	seen := observation{config: a.config, changes: w.changes, text: reports.Data[m.name]}
	if len(w.webhooks.items) > 0 {
		seen.webhook = w.webhooks.items[0]
	}
	if seen == a.reported {
		return
	}
	report, _ := w.checkNow(m.name)
	if seen.webhook != nil && a.config.Webhook != "" && m.servesAPI() {
		if report.WebhookCalled = m.isCalledBy(&seen.webhook.Webhooks[0]); !report.WebhookCalled {
			report.WebhookFailure = "its API server does not trust the member agent's certificate"
		}
	}
	key, text := protocol.CertificatesKey(a.pod), kube.JSON(report)
	if text != seen.text || reports.Data[key] == "" {
		w.note("the agent on %s reports %s", m.name, text)
		w.configMaps.edit(reports, func(reports *corev1.ConfigMap) {
			reports.Data = merged(reports.Data, map[string]*string{m.name: &text, key: new(string(m.certificate))})
		})
	}
	seen.text = text
	a.reported = seen
}

// checkNow has a member's agent check its operands. It returns false if that agent does not answer.
func (w *world) checkNow(node string) (protocol.Report, bool) {
	m := w.machine(node)
	if !m.agentAnswers() {
		return protocol.Report{}, false
	}
	a := &m.agent
	report := protocol.Report{Pod: a.pod, Ping: a.config.Ping, Check: a.config.Check, Failures: map[string]string{}}
	for _, operand := range a.config.Operands {
		report.Failures[operand.Name] = w.failureOf(m, operand.Name)
	}
	if m.votes() && !w.etcd.invisible {
		a.etcd = w.etcdAsSeenBy(m)
	}
	report.Etcd = a.etcd
	return report, true
}

func (w *world) etcdAsSeenBy(m *machine) *protocol.EtcdCluster {
	cluster := &protocol.EtcdCluster{LocalID: m.name, Complete: true}
	leader := w.leader()
	list := func(id string, isUp bool) {
		member := protocol.EtcdMember{ID: id, Leader: id == leader.name && w.hasQuorum()}
		switch {
		case id == m.name || w.etcd.withCertificates:
		case isUp:
			member.Connection = protocol.Connected
		default:
			member.Connection = protocol.Disconnected
		}
		cluster.Members = append(cluster.Members, member)
	}
	if w.etcd.hasGhost {
		list(ghostID, false)
	}
	for _, voter := range w.machines {
		if voter.runs(etcd) {
			list(voter.name, voter.votes())
		}
	}
	return cluster
}
