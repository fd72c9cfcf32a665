package guard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/kube/probe"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

func TestAgentLooksOnlyOnItsOwnNode(t *testing.T) {
	const everywhere = "%[1]s://127.0.0.1:%[2]s %[1]s://[::1]:%[2]s %[1]s://192.0.2.1:%[2]s"
	httpGet := func(host string, port int32, path string) *corev1.Probe {
		get := &corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTPS, Host: host, Port: intstr.FromInt32(port), Path: path}
		return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: get}}
	}
	const etcd, api, scheduler = 0, 1, 3
	for name, c := range map[string]struct {
		operand int
		flags   string
		probe   *corev1.Probe
		want    string
	}{
		"no probe at all":             {api, "--secure-port=7443", nil, fmt.Sprintf(everywhere, "https", "7443/readyz")},
		"a probe of a load balancer":  {api, "--secure-port 6443", httpGet("192.0.2.100", 8443, "/lb"), fmt.Sprintf(everywhere, "https", "6443/readyz")},
		"only a liveness probe":       {api, "", httpGet("192.0.2.100", 7443, "/livez"), fmt.Sprintf(everywhere, "https", "7443/readyz")},
		"a proxy may have loopback":   {api, "--bind-address=192.0.2.1", nil, "https://192.0.2.1:6443/readyz"},
		"the last flag counts":        {scheduler, "--bind-address=127.0.0.1 --bind-address=::", httpGet("", 10259, "/readyz"), fmt.Sprintf(everywhere, "https", "10259/readyz")},
		"metrics for Prometheus":      {etcd, "--listen-metrics-urls=http://0.0.0.0:2391", nil, fmt.Sprintf(everywhere, "http", "2391")},
		"metrics at two addresses":    {etcd, "--listen-metrics-urls=http://192.0.2.1:1,http://[::1]:2", nil, "http://192.0.2.1:1 http://[::1]:2"},
		"settings in a file, as RKE2": {etcd, "--config-file=/config", nil, fmt.Sprintf(everywhere, "http", "2381")},
	} {
		t.Run(name, func(t *testing.T) {
			operand, m := RKE2("a", "b").withDefaults().Operands[c.operand], &member{name: "m1", node: testNode("m1", "192.0.2.1")}
			pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Args: strings.Fields(c.flags), LivenessProbe: c.probe}}}}
			found := localTarget(operand, m, []*member{m}, map[string]*corev1.Pod{"m1": pod})
			require.Equal(t, strings.Fields(c.want), found.URLs)

			m.agent.stored.Operands = []protocol.Operand{found}
			require.Equal(t, found, localTarget(operand, m, []*member{m}, nil), "it changed when the mirror pod went")
		})
	}
}

func TestOperatorDoesNotProbeAnAddressThatIsNotTheMembers(t *testing.T) {
	operand := Operand{Name: "a", Probe: Probe{FromOperand: true}}
	for hosts, want := range map[[2]string]bool{
		{"192.0.2.1", "192.0.2.2"}: true, {"198.51.100.1", "198.51.100.2"}: true,
		{"0.0.0.0", "192.0.2.2"}: false, {"::", "192.0.2.2"}: false, {"192.0.2.100", "192.0.2.100"}: false,
	} {
		var members []*member
		for i, host := range hosts {
			members = append(members, &member{node: testNode("", fmt.Sprint("192.0.2.", i+1)), targets: map[string]target{"a": {Host: host}}})
		}
		require.Equal(t, want, reachable(operand, members[0], members), hosts)
	}
}

func TestEtcdSettingsAreChecked(t *testing.T) {
	files := HostCertificates{CA: "/pki/ca.pem", Cert: "/pki/$(NODE)/cert.pem", Key: "/pki/member-$(NODE)-key.pem"}
	with := func(change func(*HostCertificates)) Etcd {
		changed := files
		change(&changed)
		return Etcd{HostCertificates: changed}
	}
	for etcd, want := range map[Etcd]string{
		{}: "", {External: true}: "", {HostCertificates: files}: "",
		{Endpoint: "http://localhost:2381/"}:                             "",
		{Endpoint: "https://[$(NODE_IP)]:2379", HostCertificates: files}: "",
		{Endpoint: "https://$(NODE):2379"}:                               "",
		{External: true, Endpoint: "http://127.0.0.1:2381"}:              "external: Forbidden",
		{Endpoint: "127.0.0.1:2379"}:                                     "must be a URL with a port",
		{Endpoint: "http://127.0.0.1:2381/metrics"}:                      "no path",
		{Endpoint: "https://a:2379,https://b:2379"}:                      "must be one URL",
		{Endpoint: "https://127.0.0.1:2379\r"}:                           "control characters",
		{Endpoint: "http://127.0.0.1:2379", HostCertificates: files}:     "must begin with https://",
		with(func(f *HostCertificates) { f.Key = "" }):                   "hostCertificates.key: Required",
		with(func(f *HostCertificates) { f.Key = "pki/key.pem" }):        "absolute path",
		with(func(f *HostCertificates) { f.Key = "/pki/../key.pem" }):    "absolute path",
		with(func(f *HostCertificates) { f.Key = "/$(NODE)/key.pem" }):   "other than /",
		with(func(f *HostCertificates) { f.Key = "/a/$(POD_UID)" }):      "no $ but",
		with(func(f *HostCertificates) { f.Key = "/a/${NODE}" }):         "no $ but",
	} {
		errs := etcd.Validate(nil)
		if want == "" {
			require.Empty(t, errs)
		} else {
			require.Len(t, errs, 1, etcd)
			require.ErrorContains(t, errs[0], want)
		}
	}
}

func TestAgentIsRootAndSeesTheHostOnlyWithCertificates(t *testing.T) {
	config := K3s("a", "image")
	plain := renderDaemonSet(config.withDefaults()).Spec.Template.Spec
	require.True(t, *plain.SecurityContext.RunAsNonRoot)
	require.Empty(t, plain.Containers[0].SecurityContext.Capabilities.Add)
	require.NotContains(t, kube.JSON(plain), "hostPath")

	config.Agent.Etcd.HostCertificates = HostCertificates{CA: "/pki/etcd/ca.pem", Cert: "/pki/etcd/$(NODE)/a.pem", Key: "/keys/$(NODE).pem"}
	pod := renderDaemonSet(config.withDefaults()).Spec.Template.Spec
	mounts := kube.Map(pod.Containers[0].VolumeMounts[2:], func(m corev1.VolumeMount) string { return fmt.Sprint(m.MountPath, " ", m.ReadOnly) })
	require.Equal(t, []string{"/host/keys true", "/host/pki/etcd true"}, mounts)
	require.Contains(t, pod.Containers[0].Args, "--etcd-key=/host/keys/$(NODE).pem")
}

// agentScene is three k3s servers whose agents report that all is well.
type agentScene struct {
	*scene
	reports map[string]*protocol.Report
}

func newAgentScene() agentScene {
	s := agentScene{&scene{config: K3s("k3s", "image").withDefaults()}, map[string]*protocol.Report{}}
	s.management.State, s.probes = operatorv1.Managed, map[string]probe.Result{}
	s.agent = new(renderAgent(s.config, nil, nil))
	s.agent.daemonSet = renderDaemonSet(s.config)
	var voters []protocol.EtcdMember
	for i := range 3 {
		name, ip := fmt.Sprint("m", i), fmt.Sprint("192.0.2.", i+1)
		voters = append(voters, protocol.EtcdMember{ID: name, Connection: protocol.Connected})
		node, guard := testNode(name, ip), renderAgentGuard(s.config, testNode(name, ip))
		node.Labels = labels.Set{kube.ControlPlaneLabel: "true", kube.EtcdLabel: "true"}
		guard.UID, guard.Labels = types.UID(guard.Name), s.config.budgetedPodLabels()
		guard.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: podConditions(true, metav1.Time{})}
		agent := &corev1.Pod{ObjectMeta: s.agent.daemonSet.Spec.Template.ObjectMeta, Spec: corev1.PodSpec{NodeName: name}}
		agent.Namespace, agent.UID = s.config.Namespace, types.UID(name)
		s.nodes, s.pods, s.probes[ip+":10250"] = append(s.nodes, node), append(s.pods, agent, guard), probe.Result{}
		s.reports[name] = &protocol.Report{Pod: agent.UID, Failures: map[string]string{}, Etcd: &protocol.EtcdCluster{LocalID: name, Complete: true}}
		for _, operand := range s.config.Operands {
			s.reports[name].Failures[operand.Name] = ""
		}
	}
	for _, report := range s.reports {
		report.Etcd.Members = append(report.Etcd.Members, voters...)
	}
	return s
}

// sync stores the reports, decides, and stores the agents' config.
func (s agentScene) sync() step {
	s.agent.reports.Data = map[string]string{}
	for name, report := range s.reports {
		s.agent.reports.Data[name] = kube.JSON(report)
	}
	result := s.after(0)
	for _, a := range result.actions {
		if a.agent.config != nil {
			s.agent.config = a.agent.config
		}
		s.agent.role = cmp.Or(a.agent.role, s.agent.role)
	}
	return result
}

func TestUnreachableMemberIsDownUntilItsAgentAnswers(t *testing.T) {
	s := newAgentScene()
	require.EqualValues(t, 2, s.sync().minAvailable)
	require.NotContains(t, kinds(s.sync()), saveAgent, "a converged sync writes the agent's objects")
	for outage := range 2 {
		s.probes["192.0.2.3:10250"] = probe.Result{Failure: "does not answer", Since: time.Unix(int64(outage), 0)}
		require.EqualValues(t, 3, s.sync().minAvailable, "an older answer was believed")
		s.reports["m2"].Ping = protocol.Decode[protocol.Config](s.agent.config.Data["m2"]).Ping
		require.EqualValues(t, 2, s.sync().minAvailable)
		require.Empty(t, degraded(s.after(time.Hour)), "a firewall is no fault")
	}
}

func TestWhatCannotBeSeenIsSaid(t *testing.T) {
	for want, change := range map[string]func(*protocol.Report){
		"":                       func(*protocol.Report) {},
		"or etcd.external if it": func(r *protocol.Report) { r.Etcd, r.Failures["etcd"] = nil, "refused" },
		"as those of etcd 3.6":   func(r *protocol.Report) { r.Etcd.Complete = false },
		"add its node to nodeSelectors": func(r *protocol.Report) {
			r.Etcd.Members = append(r.Etcd.Members, protocol.EtcdMember{ID: "elsewhere", Connection: protocol.Connected})
		},
	} {
		s := newAgentScene()
		for _, report := range s.reports {
			change(report)
		}
		result := s.sync()
		require.Contains(t, result.status.Unverified, want)
		require.Equal(t, want == "", result.conditions[3].Status == operatorv1.ConditionTrue, result.conditions[3])
	}
}

func TestVoterCountsEvenAfterEveryAgentHasCrashed(t *testing.T) {
	s := newAgentScene()
	s.reports["m0"].Etcd.Members = append(s.reports["m0"].Etcd.Members, protocol.EtcdMember{ID: "new", Connection: protocol.Disconnected})
	require.EqualValues(t, 3, s.sync().minAvailable)
	for i := range 3 {
		s.crashAgent(i)
	}
	require.EqualValues(t, 3, s.sync().minAvailable)
}

func TestAgentsCrashNeverMeetsAlwaysAllow(t *testing.T) {
	s := newAgentScene()
	s.config.UnhealthyPodEvictionPolicy = policyv1.AlwaysAllow
	require.Equal(t, policyv1.IfHealthyBudget, *s.sync().actions[0].budget.Spec.UnhealthyPodEvictionPolicy)
	s.drain(0)
	s.crashAgent(1)
	s.nodes[1].Spec.Unschedulable = true
	require.NotContains(t, s.actionsWithin(time.Minute), grantDrain)
	s.nodes[2].Spec.Unschedulable, s.reports["m2"].Failures["kube-scheduler"] = true, "refuses"
	require.Contains(t, s.actionsWithin(time.Minute), grantDrain)
}

func TestLearnerDoesNotCount(t *testing.T) {
	s := newAgentScene()
	s.reports["m0"].Etcd.Members = append(s.reports["m0"].Etcd.Members, protocol.EtcdMember{ID: "new", Learner: true})
	require.EqualValues(t, 2, s.sync().minAvailable)

	// In etcd's metrics only the learner itself says so. It is no third voter.
	s = newAgentScene()
	s.reports["m2"].Failures["etcd"], s.reports["m2"].Etcd.Members[2].Learner = "is not ready", true
	require.Contains(t, s.sync().status.BlockedBy, "Node m0 cannot be drained, because etcd needs 2 of its 2 voters")
}

func TestNewLeaderReportsNothingUntilItHasReadTheAgents(t *testing.T) {
	s := newAgentScene()
	s.budget = s.sync().actions[0].budget
	s.budget.Spec.MinAvailable.IntVal = 3
	s.restart()
	s.agent = nil
	result := s.after(0)
	require.True(t, result.awaitsCaches)
	require.EqualValues(t, 3, result.minAvailable)

	// Without the rights to read them, it goes on, and says what is lost.
	result = s.after(agentCachesWait)
	require.False(t, result.awaitsCaches)
	require.NotEmpty(t, result.status.Unverified)
}

// drain cordons the member, and evicts its guard.
func (s agentScene) drain(i int) {
	s.nodes[i].Spec.Unschedulable, s.pods[2*i+1].DeletionTimestamp = true, &metav1.Time{}
}

func (s agentScene) crashAgent(i int) {
	s.pods[2*i].Status.Phase, s.pods[2*i+1].Status.Conditions = corev1.PodFailed, podConditions(false, metav1.Time{})
}

// actionsWithin returns all that is planned as the time passes.
func (s agentScene) actionsWithin(d time.Duration) (all []actionKind) {
	s.budget = s.sync().actions[0].budget
	for range d / time.Second {
		all = append(all, kinds(s.after(time.Second))...)
	}
	return all
}

func TestMemberThatOnlySeemsGoneIsNotDrainedBesideAnother(t *testing.T) {
	for name, external := range map[string]bool{"it may still vote": false, "it may have the last API server": true} {
		for _, otherDrained := range []bool{false, true} {
			s := newAgentScene()
			s.config.Agent.Etcd.External = external
			for _, report := range s.reports { // As with certificates.
				for i := range report.Etcd.Members {
					report.Etcd.Members[i].Connection = ""
				}
			}
			s.reports["m0"].Failures["kube-scheduler"] = "refuses"
			if external {
				s.reports["m2"].Failures[protocol.APIServer] = "refuses"
			}
			if otherDrained {
				s.drain(0)
			}
			s.crashAgent(1)
			s.nodes[1].Spec.Unschedulable, s.nodes[1].Status.Conditions = true, nodeConditions(false)
			require.Equal(t, !otherDrained, slices.Contains(s.actionsWithin(time.Minute), grantDrain), name)
		}
	}
}

func TestCrashedAgentsGuardIsReplacedOnlyWhileADrainWouldDoNoHarm(t *testing.T) {
	for _, otherFailure := range []string{"", "refuses"} {
		s := newAgentScene()
		s.crashAgent(1)
		s.reports["m0"].Failures["etcd"] = otherFailure
		require.Equal(t, otherFailure == "", slices.Contains(s.actionsWithin(2*time.Minute), repairGuard))
	}
}

func TestDeadMemberDoesNotAccountForALiveVoter(t *testing.T) {
	s := newAgentScene()
	s.reports["m2"].Etcd, s.reports["m2"].Failures["etcd"] = nil, "refuses"
	for _, name := range []string{"m0", "m1"} {
		seen := s.reports[name].Etcd
		seen.Members[2].Connection = protocol.Disconnected
		seen.Members = append(seen.Members, protocol.EtcdMember{ID: "elsewhere", Connection: protocol.Connected})
	}
	require.Contains(t, s.sync().status.Unverified, "voter elsewhere runs on no member")
}

func TestAgentImageRewrittenByAdmissionIsNoChange(t *testing.T) {
	config := K3s("a", "image").withDefaults()
	stored := agentObjects{daemonSet: renderDaemonSet(config)}
	stored.daemonSet.Spec.Template.Spec.Containers[0].Image = "mirror.example.com/image"
	require.Nil(t, agentObjects{daemonSet: renderDaemonSet(config)}.differingFrom(stored).daemonSet)
	config.Agent.Image = "newer"
	require.NotNil(t, agentObjects{daemonSet: renderDaemonSet(config)}.differingFrom(stored).daemonSet)
}

func TestMemberThatStillVotesIsNotDrainedBesideAnother(t *testing.T) {
	s := newAgentScene()
	s.reports["m0"].Failures["kube-scheduler"], s.reports["m1"].Failures["kube-scheduler"] = "refuses", "refuses"
	s.nodes[1].Spec.Unschedulable = true
	require.NotContains(t, s.actionsWithin(time.Minute), grantDrain)
}

func TestSpareMemberGoesOnlyWhileTheOthersAreHealthy(t *testing.T) {
	for _, otherDrained := range []bool{false, true} {
		s := newAgentScene()
		delete(s.nodes[1].Labels, kube.ControlPlaneLabel)
		delete(s.nodes[2].Labels, kube.ControlPlaneLabel)
		s.nodes[1].Spec.Unschedulable = true
		s.budget = s.sync().actions[0].budget
		s.budget.Status.CurrentHealthy = 3
		if otherDrained {
			s.drain(2)
			s.budget.Status.CurrentHealthy = 2
		}
		require.Equal(t, !otherDrained, slices.Contains(kinds(s.sync()), grantDrain))
	}
}
