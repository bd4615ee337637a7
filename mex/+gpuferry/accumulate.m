function accumulate(varargin)
    % ACCUMULATE Add an array or a tree to a running total.
    %   gpuferry.accumulate(TOTAL, A) adds A, a full array or gpuArray or a tree of them,
    %   into the total that TOTAL, a ticket or a name, stands for. The first addition fixes
    %   the size and class, and a tree's fields and text. The addition stays when this process
    %   exits. Adding to a released total's ticket gives gpuferry:gone.
    %
    %   gpuferry.accumulate(TOTAL, A, OPTION, VALUE, ...) takes these options:
    %     'Weight'    For a sum or a mean, this addition's weight. Default: 1.
    %     'Id'        An integer, such as the loop's index. An addition whose id the total
    %                 already has changes nothing, so an iteration that parfor repeats counts
    %                 once. Collecting forgets the ids.
    %     'Timeout'   Seconds, or a duration, to wait for a total of that name, up to Inf.
    %                 Default: 0.
    %     'Route'     The routes to prepare for. 'host' adds a gpuArray in host memory; a list
    %                 without 'host' refuses to use host memory. Default: add it on its GPU.
    %     'Space'     The space to use. Default: GPUFERRY_SPACE, else 'default'.
    %
    %   Additions come in no fixed order, so the last bits of a total, or an integer total that
    %   saturates, can differ between runs. 'Route', 'host' costs a download for each addition.
    %   A sum of integers takes a 'Weight' only if the total has a floating-point 'Type'.
    %
    %   Example:
    %     gpuferry.newTotal('max', 'Name', 'peak');
    %     gpuferry.accumulate('peak', [1 5 2]);  % in any process
    %     gpuferry.accumulate('peak', [4 2 3]);
    %     peak = gpuferry.collect('peak', 2, 'Release', true);  % [4 5 3]
    %
    %   See also gpuferry.newTotal, gpuferry.collect.

    try
        pending = gpuferry.internal.gateway('accumulate', varargin{:});
        if pending
            gpuferry.internal.resume(pending, 'accumulate', varargin);
        end
    catch failure
        rethrow(gpuferry.internal.explainFailure(failure, 'accumulate', varargin));
    end
end
