AWSTemplateFormatVersion: "2010-09-09"
Description: A load balancer for one service

Parameters:
  Vpc: { Type: String }
  Subnets: { Type: CommaDelimitedList }
  SecurityGroup: { Type: String }

Resources:
  Balancer:
    Type: AWS::ElasticLoadBalancingV2::LoadBalancer
    Properties: { Subnets: !Ref Subnets, SecurityGroups: [!Ref SecurityGroup] }
  Tasks:
    Type: AWS::ElasticLoadBalancingV2::TargetGroup
    Properties: { VpcId: !Ref Vpc, TargetType: ip, Protocol: HTTP, Port: 80 }
  Listener:
    Type: AWS::ElasticLoadBalancingV2::Listener
    Properties:
      LoadBalancerArn: !Ref Balancer
      Protocol: HTTP
      Port: 80
      DefaultActions: [{ Type: forward, TargetGroupArn: !Ref Tasks }]

Outputs:
  TargetGroup: { Value: !Ref Tasks }
  Url: { Value: !Sub "http://${Balancer.DNSName}" }
