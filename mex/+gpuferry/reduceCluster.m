function result = reduceCluster(varargin)
    % REDUCECLUSTER Combine the exports of every rank of a cluster, element by element.
    %   RESULT = gpuferry.reduceCluster(ID, OPERATION, KEYS) is called by every rank, with the
    %   same OPERATION and with KEYS of its own machine, or {}. Each combines its keys as
    %   gpuferry.reduce does, and those results are combined in the order of the ranks.
    %
    %   If a rank's keys fail, or the ranks disagree, all get the same error and can go on.
    %   If a rank dies or doesn't answer, the error is gpuferry:peerLost or gpuferry:timeout,
    %   and the cluster can only be closed. Ctrl-C closes it. In each case the exports remain.
    %
    %   RESULT = gpuferry.reduceCluster(..., OPTION, VALUE, ...) takes these options:
    %     'Root'      The one rank that gets the result. The others get []. Default: all do.
    %     'Timeout'   Seconds, or a duration, for the whole call, up to Inf. By default it
    %                 waits 5 minutes for the ranks, and not at all for names.
    %     'Release'   If true, release KEYS once every rank has succeeded. Default: false.
    %   It also takes 'Location', 'Route' and 'Space', as gpuferry.importArray does.
    %
    %   Example:
    %     id = gpuferry.newClusterId;      % in one process, which passes it on
    %     gpuferry.joinCluster(id, 0, 1);  % in spmd: spmdIndex - 1, spmdSize
    %     keys = {gpuferry.exportArray([1 2]), gpuferry.exportArray([3 4])};
    %     total = gpuferry.reduceCluster(id, 'sum', keys, 'Release', true);  % [4 6]
    %     gpuferry.closeCluster(id);
    %
    %   See also gpuferry.joinCluster, gpuferry.reduce.

    result = gpuferry.internal.call('reduceCluster', varargin{:});
end
