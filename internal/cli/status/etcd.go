package status

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	guardreport "github.com/planeguard/planeguard/internal/guard/report"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// logLines is enough to reach an agent's last report, after which it logs little.
const logLines = 50

func etcdOf(status *v1alpha1.EtcdStatus) *Etcd {
	if status == nil {
		return nil
	}
	members := kube.Map(status.Members, func(m v1alpha1.EtcdMemberStatus) EtcdMember { return EtcdMember(m) })
	return &Etcd{Members: members, Alarms: append([]string{}, status.Alarms...)}
}

// MissesAVoter reports whether one of etcd's voters may be running on a node that is no member of the guard.
func MissesAVoter(guard v1alpha1.GuardStatus) bool {
	isUnplaced := func(m v1alpha1.EtcdMemberStatus) bool { return m.Node == "" && !m.Learner && !m.Down }
	return guard.Unverified != "" && guard.Etcd != nil && slices.ContainsFunc(guard.Etcd.Members, isUnplaced)
}

// addLoggedAlarms reads the alarms of the report's last guard from its agents' logs. Under NOSPACE etcd takes no write,
// so the operator loses its Lease, and no status can tell why.
func (c *reader) addLoggedAlarms(ctx context.Context, report *Report) {
	g := &report.Guards[len(report.Guards)-1]
	pods := c.Kube.CoreV1().Pods(g.Namespace)
	agents, err := pods.List(ctx, metav1.ListOptions{LabelSelector: guard.AgentLabel + "=" + g.Name})
	// The kubelet of a dead node never answers, so the first answer is taken.
	ctx, cancel := context.WithTimeout(ctx, renewalTimeout)
	defer cancel()
	type answer struct {
		log []byte
		err error
	}
	answers := make(chan answer, len(agents.Items))
	for _, agent := range agents.Items {
		go func() {
			log, err := pods.GetLogs(agent.Name, &corev1.PodLogOptions{TailLines: new(int64(logLines))}).DoRaw(ctx)
			answers <- answer{log, err}
		}()
	}
	for range agents.Items {
		answer := <-answers
		for _, line := range slices.Backward(strings.Split(string(answer.log), "\n")) {
			last := protocol.Decode[protocol.Report](line)
			if last == nil || last.Etcd == nil {
				continue
			}
			g.Etcd.Alarms = append([]string{}, last.Etcd.Alarms...)
			for _, alarm := range g.Etcd.Alarms {
				report.Warnings = append(report.Warnings, fmt.Sprintf("etcd has raised the alarm %s, and takes no "+
					"write; %s", alarm, guardreport.AlarmRemedy(alarm)))
			}
			return
		}
		err = answer.err
	}
	if err != nil {
		report.Warnings = append(report.Warnings, fmt.Sprintf("an alarm of etcd would stop the operator too, and is "+
			"then only in the logs of the member agents, which cannot be read: %v", err))
	}
}
