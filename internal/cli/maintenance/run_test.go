package maintenance

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCommandsThatReboot(t *testing.T) {
	for command, want := range map[string]bool{
		"reboot": true, "ssh m1 sudo /sbin/reboot": true, "sh -c apt upgrade&&reboot": true, "systemctl kexec": true,
		"ssh m1 'shutdown -r +1'": true, "ansible m1 -m reboot": true,
		"kubeadm upgrade node": false, "cat /run/reboot-required": false, "upgrade --no-reboot": false,
	} {
		require.Equal(t, want, rebootWord.MatchString(command), command)
	}
}
