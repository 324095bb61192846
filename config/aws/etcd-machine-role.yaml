AWSTemplateFormatVersion: "2010-09-09"
Description: An IAM role and instance profile for etcd machines alone, which can also reach one folder of backups.

Parameters:
  Name:
    Type: String
    Default: etcd.cluster-api-provider-aws.sigs.k8s.io
    Description: >-
      The name of the role and of the profile, for AWS_ETCD_INSTANCE_PROFILE. By default the AWS
      provider may only pass roles whose names end in .cluster-api-provider-aws.sigs.k8s.io.
    AllowedPattern: "[-A-Za-z0-9_+=,.@]{1,64}"
  BackupBucket:
    Type: String
    Default: ""
    Description: The bucket in spec.backup.url. If it is empty, the role has no access to S3.
    AllowedPattern: "[-a-z0-9.]*"
  BackupFolder:
    Type: String
    Default: ""
    Description: The path in spec.backup.url, with no slash at either end, such as prod.
    AllowedPattern: "([^/*?]+(/[^/*?]+)*)?"

Rules:
  BucketNeedsFolder:
    RuleCondition:
      Fn::Not: [{"Fn::Equals": [{Ref: BackupBucket}, ""]}]
    Assertions:
      - Assert:
          Fn::Not: [{"Fn::Equals": [{Ref: BackupFolder}, ""]}]
        AssertDescription: Give BackupFolder with BackupBucket.

Conditions:
  HasBackups:
    Fn::Not: [{"Fn::Equals": [{Ref: BackupBucket}, ""]}]

Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      RoleName: {Ref: Name}
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: ec2.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: bootstrap-data
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # The AWS provider names each machine's secret at random, under this prefix.
              - Effect: Allow
                Action: ["secretsmanager:DeleteSecret", "secretsmanager:GetSecretValue"]
                Resource:
                  Fn::Sub: arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:aws.cluster.x-k8s.io/*

  Backups:
    Type: AWS::IAM::Policy
    Condition: HasBackups
    Properties:
      PolicyName: backups
      Roles: [{Ref: Role}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3:AbortMultipartUpload", "s3:DeleteObject", "s3:GetObject", "s3:PutObject"]
            Resource:
              Fn::Sub: arn:${AWS::Partition}:s3:::${BackupBucket}/${BackupFolder}/*
          # Not confined by s3:prefix: S3 answers 403 for a missing object, in place of 404, unless
          # the caller may list the bucket. It shows names in other folders, but no content.
          - Effect: Allow
            Action: s3:ListBucket
            Resource:
              Fn::Sub: arn:${AWS::Partition}:s3:::${BackupBucket}

  InstanceProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: {Ref: Name}
      Roles: [{Ref: Role}]

Outputs:
  InstanceProfile:
    Description: The value for AWS_ETCD_INSTANCE_PROFILE.
    Value: {Ref: InstanceProfile}
