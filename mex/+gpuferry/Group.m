classdef Group < handle
    % GROUP Join processes that reduce, gather and send arrays among themselves.
    %   G = gpuferry.Group(NAME, INDEX, SIZE) joins as rank INDEX, from 1 to SIZE, and waits for
    %   the others. They are up to 256 processes of this machine: workers in spmd, separate
    %   MATLAB jobs, or programs in other languages, whose ranks count from 0. Any number may
    %   share a GPU, or have none. NAME is free again once the group has formed.
    %
    %   G = gpuferry.Group(NAME, INDEX, SIZE, OPTION, VALUE, ...) takes these options:
    %     'Timeout'   Seconds, or a duration, for the join, and the default for every call.
    %                 Default: Inf.
    %     'Space'     The space to use. Default: GPUFERRY_SPACE, else 'default'.
    %
    %   Every rank makes these calls, in the same order:
    %     B = allReduce(G, A, OPERATION)      All get every rank's A combined.
    %     B = reduce(G, A, OPERATION, ROOT)   Only ROOT gets it.
    %     B = broadcast(G, A, ROOT)           All get ROOT's A.
    %     B = allGather(G, A, DIM)            All get every rank's A.
    %     B = gather(G, A, ROOT, DIM)         Only ROOT gets them.
    %     B = scatter(G, VALUES, ROOT)        Each gets its own of ROOT's VALUES.
    %     barrier(G)                          Waits for all.
    %     G = shrink(G)                       A new group of those that are left.
    %   Two ranks make these:
    %     send(G, A, DESTINATION, TAG)
    %     [B, SOURCE] = receive(G, SOURCE, TAG)
    %     [B, SOURCE] = exchange(G, A, DESTINATION, SOURCE, TAG)
    %
    %   A is an array or a tree. Each array of B is a gpuArray if yours was, or, where you gave
    %   none, as from gpuferry.importArray. ROOT, DIM and TAG can also be given by name, as in
    %   'Root', 2. Calls take 'Timeout' and, where they apply, 'Location' and 'Route'.
    %
    %   If ranks disagree, or one has a bad argument, all get the error and the group goes on.
    %   After gpuferry:peerLost, gpuferry:timeout or Ctrl-C in a call that every rank makes,
    %   only shrink, delete and receiving what was already sent still work.
    %
    %   Deleting or clearing G leaves the group. A copy of G in another process, such as
    %   G{1} of a Composite, has its Name, Index and Size, and can neither call nor end anything.
    %
    %   Example:
    %     g = gpuferry.Group('train', 1, 1);  % in spmd: spmdIndex, spmdSize
    %     total = allReduce(g, [1 2 3]);
    %     delete(g);
    %
    %   See also gpuferry.reduce, gpuferry.temporarySpace.

    properties (SetAccess = private)
        Name = ''  % as it was joined
        Index = [] % this process's rank, from 1
        Size = []  % how many ranks the group was formed with
    end

    properties (Access = private, Transient)
        Owner = [] % by which the gateway knows the membership. No saved copy has it
        Kept = []  % the last result, while a copy into it may be running
    end

    methods

        function g = Group(varargin)
            if nargin == 0 % for shrink, and for arrays of groups
                return
            end
            g.Owner = gpuferry.internal.call('newOwner');
            place = gpuferry.internal.call('Group', g.Owner, varargin{:});
            g.Name = strtrim(char(varargin{1}));
            g.Index = place(1);
            g.Size = place(2);
        end

        function B = allReduce(g, varargin)
            % ALLREDUCE Combine every rank's value, element by element, and give all the result.
            %   B = allReduce(G, A, OPERATION) works in the order of the ranks, so all get the same
            %   bits. OPERATION is 'sum' (the default), or any other that gpuferry.reduce takes.
            %   'Weight' is this rank's in a sum or a mean: all give one, or none. 'Type' is a wider
            %   class to work in.
            %
            %   Example:
            %     g = gpuferry.Group('train', 1, 1);
            %     step = allReduce(g, struct('grad', [1 2]), 'mean', 'Weight', 32);

            [B, g.Kept] = gpuferry.internal.groupCall(g.Owner, 'allReduce', varargin);
        end

        function B = reduce(g, varargin)
            % REDUCE Combine every rank's value, and give one rank the result.
            %   B = reduce(G, A, OPERATION, ROOT) is as allReduce, but ranks other than ROOT, which
            %   is 1 by default, get [].
            %
            %   Example:
            %     g = gpuferry.Group('train', 1, 1);
            %     worst = reduce(g, [1 5 2], @max, 1);

            [B, g.Kept] = gpuferry.internal.groupCall(g.Owner, 'reduce', varargin);
        end

        function B = broadcast(g, varargin)
            % BROADCAST Give every rank the value of one.
            %   B = broadcast(G, A, ROOT) returns the A of ROOT, which is 1 by default. The others
            %   need not know its size, and may pass [] or leave it out: broadcast(G, 'Root', 2).
            %
            %   Example:
            %     g = gpuferry.Group('train', 1, 1);
            %     model = broadcast(g, magic(4));  % on the other ranks: broadcast(g)

            [B, g.Kept] = gpuferry.internal.groupCall(g.Owner, 'broadcast', varargin);
        end

        function B = allGather(g, varargin)
            % ALLGATHER Give every rank the values of all.
            %   B = allGather(G, A) returns a 1-by-Size cell array of values of any class and size.
            %   B = allGather(G, A, DIM) concatenates them along DIM instead.
            %
            %   Example:
            %     g = gpuferry.Group('train', 1, 1);
            %     column = allGather(g, [1; 2], 1);

            [B, g.Kept] = gpuferry.internal.groupCall(g.Owner, 'allGather', varargin);
        end

        function B = gather(g, varargin)
            % GATHER Give one rank the values of all.
            %   B = gather(G, A, ROOT, DIM) is as allGather, but ranks other than ROOT, which is 1
            %   by default, get [].
            %
            %   Example:
            %     g = gpuferry.Group('train', 1, 1);
            %     pages = gather(g, magic(4), 'Dim', 3);

            [B, g.Kept] = gpuferry.internal.groupCall(g.Owner, 'gather', varargin);
        end

        function B = scatter(g, varargin)
            % SCATTER Give each rank its own of one rank's values.
            %   B = scatter(G, VALUES, ROOT) returns VALUES{G.Index} of ROOT, which is 1 by default.
            %   The others may pass [] or leave VALUES out.
            %
            %   Example:
            %     g = gpuferry.Group('train', 1, 1);
            %     share = scatter(g, num2cell(rand(5, g.Size), 1));

            [B, g.Kept] = gpuferry.internal.groupCall(g.Owner, 'scatter', varargin);
        end

        function barrier(g, varargin)
            % BARRIER Wait until every rank has called it.
            %   It doesn't wait for their work on a GPU.
            %
            %   Example:
            %     g = gpuferry.Group('train', 1, 1);
            %     barrier(g, 'Timeout', 60);

            [~, g.Kept] = gpuferry.internal.groupCall(g.Owner, 'barrier', varargin);
        end

        function send(g, varargin)
            % SEND Send a copy of a value to one rank or several.
            %   send(G, A, DESTINATION, TAG) sends a message that outlives this process. TAG is an
            %   integer, 0 by default. Messages with one source, destination and tag arrive in
            %   order. It waits only while 1,024 of this rank's messages are unreceived, or 1 GiB
            %   with that destination and tag.
            %
            %   Example:
            %     g = gpuferry.Group('train', 1, 1);
            %     send(g, magic(4), 1);

            [~, g.Kept] = gpuferry.internal.groupCall(g.Owner, 'send', varargin);
        end

        function [B, source] = receive(g, varargin)
            % RECEIVE Wait for a message.
            %   [B, SOURCE] = receive(G, SOURCE, TAG) returns the oldest message with that tag, and
            %   who sent it. The defaults are 'any' and 0. A timeout or Ctrl-C harms nothing.
            %
            %   Example:
            %     g = gpuferry.Group('train', 1, 1);
            %     send(g, 'done', 1, 7);
            %     [word, source] = receive(g, 'any', 7);

            [B, g.Kept, source] = gpuferry.internal.groupCall(g.Owner, 'receive', varargin);
        end

        function [B, source] = exchange(g, varargin)
            % EXCHANGE Send to one rank and receive from another, with no deadlock at any size.
            %   B = exchange(G, A, DESTINATION, SOURCE, TAG) sends A and returns what SOURCE sent.
            %   Either rank may be [], as at an edge. With no SOURCE, B is [].
            %
            %   Example:
            %     g = gpuferry.Group('ring', 1, 1);
            %     next = mod(g.Index, g.Size) + 1;
            %     previous = mod(g.Index - 2, g.Size) + 1;
            %     halo = exchange(g, [1 2 3], next, previous);

            [B, g.Kept, source] = gpuferry.internal.groupCall(g.Owner, 'exchange', varargin);
        end

        function survivors = shrink(g, varargin)
            % SHRINK Form a new group of the ranks that have neither died nor left.
            %   G = shrink(G) keeps their order. Each of them must call it. They all failed in the
            %   same call, so they go on by making that one again.
            %
            %   Example:
            %     g = gpuferry.Group('train', 1, 1);
            %     g = shrink(g);  % after gpuferry:peerLost

            survivors = gpuferry.Group();
            survivors.Owner = gpuferry.internal.call('newOwner');
            place = gpuferry.internal.call('Group.shrink', g.Owner, survivors.Owner, varargin{:});
            g.Kept = [];
            survivors.Name = g.Name;
            survivors.Index = place(1);
            survivors.Size = place(2);
        end

        function delete(g)
            % DELETE Leave the group, and wait for nobody.
            %   What this rank has sent stays for the others.
            %
            %   Example:
            %     g = gpuferry.Group('train', 1, 1);
            %     delete(g);

            if ~isempty(g.Owner)
                gpuferry.internal.gateway(g.Owner);
                g.Owner = [];
                g.Kept = [];
            end
        end

    end
end
