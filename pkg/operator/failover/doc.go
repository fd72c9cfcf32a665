// Package failover keeps an operator at work while a control-plane node dies, which is just when a guard has to act.
//
// Through the kubernetes Service or a load balancer, a connection may lead to the very member that has just died.
// client-go needs 45 s to notice a silent server, and never notices one whose etcd has gone. So [Connect] dials
// straight to one of the Service's endpoints, keeps reading through it, and moves when that fails. Only the address
// dialled changes: the certificate is still checked against the configured name.
//
// If the operator's leader dies with the member, controllercmd's election leaves nobody in charge for up to 163 s.
// With [WhileLeading] and a second replica, that is about 15 s.
package failover
