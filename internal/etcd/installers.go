package etcd

import (
	"errors"
	"io/fs"
	"os"
)

// DefaultEndpoint is where a member's own etcd listens under every installer.
const DefaultEndpoint = "https://127.0.0.1:2379"

// Installer says where one of them keeps its files on a member.
type Installer struct {
	// Credentials are those of a client of its etcd.
	Credentials
	// Kubeconfig is an administrator's.
	Kubeconfig string
	// Certificates are patterns for the files of all its certificates, and for the kubeconfigs that have one.
	Certificates []string
}

// These are the installers that have a preset.
var (
	Kubeadm = Installer{
		Credentials: credentialsIn("/etc/kubernetes/pki/etcd/", "ca", "healthcheck-client"),
		Kubeconfig:  "/etc/kubernetes/admin.conf",
		Certificates: []string{
			"/etc/kubernetes/pki/*.crt", "/etc/kubernetes/pki/etcd/*.crt", "/etc/kubernetes/*.conf",
		},
	}
	RKE2 = rancher("rke2")
	K3s  = rancher("k3s")
)

// FindInstaller returns the one whose key for etcd this machine has, or else why there is none.
func FindInstaller() (_ Installer, missing error) {
	missing = errors.New("this machine has no known installer's certificate for etcd")
	hostname, _ := os.Hostname() // Only kubespray's files have it in their names.
	for _, installer := range installers(hostname) {
		key, err := os.Open(installer.KeyFile)
		if err == nil {
			return installer, key.Close()
		} else if !errors.Is(err, fs.ErrNotExist) {
			missing = err
		}
	}
	return Installer{}, missing
}

// installers returns every known one. Some names have the member's own in them.
func installers(hostname string) []Installer {
	const kubesprayFolder, k0sFolder = "/etc/ssl/etcd/ssl/", "/var/lib/k0s/pki/"
	admin := kubesprayFolder + "admin-" + hostname
	kubespray := Installer{
		Credentials:  Credentials{kubesprayFolder + "ca.pem", admin + ".pem", admin + "-key.pem"},
		Kubeconfig:   Kubeadm.Kubeconfig,
		Certificates: append([]string{kubesprayFolder + "*.pem"}, Kubeadm.Certificates...),
	}
	k0s := Installer{
		Credentials: credentialsIn(k0sFolder, "etcd/ca", "apiserver-etcd-client"), Kubeconfig: k0sFolder + "admin.conf",
		Certificates: []string{k0sFolder + "*.crt", k0sFolder + "etcd/*.crt"},
	}
	return []Installer{Kubeadm, RKE2, K3s, kubespray, k0s}
}

func rancher(name string) Installer {
	folder := "/var/lib/rancher/" + name + "/server/tls/"
	return Installer{
		Credentials:  credentialsIn(folder+"etcd/", "server-ca", "client"),
		Kubeconfig:   "/etc/rancher/" + name + "/" + name + ".yaml",
		Certificates: []string{folder + "*.crt", folder + "etcd/*.crt"},
	}
}

func credentialsIn(folder, ca, client string) Credentials {
	own := folder + client
	return Credentials{CAFile: folder + ca + ".crt", CertFile: own + ".crt", KeyFile: own + ".key"}
}
